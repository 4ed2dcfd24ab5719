#include "runtime/stream.h"

#include <algorithm>
#include <numeric>

#include "base/parallel.h"

namespace layerscope {

SampleStream first_samples(std::shared_ptr<const SampleSource> source, size_t count, std::vector<StateLink> state) {
  std::vector<size_t> indices(std::min(count, source->size()));
  std::iota(indices.begin(), indices.end(), 0);
  return {std::move(source), std::move(indices), std::move(state)};
}

SampleStream first_samples(const SampleSource& source, size_t count, std::vector<StateLink> state) {
  return first_samples({std::shared_ptr<void>(), &source}, count, std::move(state));
}

TensorMap StreamRunner::next() {
  Sample sample = stream_.source->load(stream_.indices.at(position_++));
  if (sample.starts_stream) carried_.clear();
  for (const auto& [input, value] : carried_) sample.inputs[input] = value;
  TensorMap values = session_.run(sample.inputs, sample.name);
  for (const StateLink& link : stream_.state) carried_[link.input] = values.at(link.output);
  return values;
}

void run_stream(const Session& session, const SampleStream& stream,
                const std::function<void(size_t, const TensorMap&)>& visit) {
  if (stream.state.empty()) {
    ordered_pipeline(stream.indices.size(), static_cast<size_t>(thread_count()), [&](size_t position) {
      const Sample sample = stream.source->load(stream.indices[position]);
      return [&visit, position, values = session.run(sample.inputs, sample.name)] { visit(position, values); };
    });
    return;
  }
  StreamRunner runner(session, stream);
  for (size_t position = 0; position < stream.indices.size(); ++position) visit(position, runner.next());
}

std::vector<std::string> with_state_outputs(std::vector<std::string> taps, const SampleStream& stream) {
  for (const StateLink& link : stream.state) {
    if (std::ranges::find(taps, link.output) == taps.end()) taps.push_back(link.output);
  }
  return taps;
}

}  // namespace layerscope
