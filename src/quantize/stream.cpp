#include "quantize/stream.h"

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "base/progress.h"

namespace layerscope {

SampleStream first_samples(std::shared_ptr<const SampleSource> source, size_t count, std::vector<StateLink> state) {
  std::vector<size_t> indices(std::min(count, source->size()));
  std::iota(indices.begin(), indices.end(), 0);
  return {std::move(source), std::move(indices), std::move(state)};
}

void run_stream(const Session& session, const SampleStream& stream,
                const std::function<void(size_t, const TensorMap&)>& visit) {
  if (stream.state.empty()) {
    ordered_pipeline(stream.indices.size(), static_cast<size_t>(thread_count()), [&](size_t position) {
      throw_if_cancelled();
      return [&visit, position, values = session.run(stream.source->load(stream.indices[position]).inputs)] {
        visit(position, values);
      };
    });
    return;
  }
  TensorMap carried;
  for (size_t position = 0; position < stream.indices.size(); ++position) {
    throw_if_cancelled();
    Sample sample = stream.source->load(stream.indices[position]);
    if (sample.starts_stream) carried.clear();
    for (const auto& [input, value] : carried) sample.inputs[input] = value;
    const TensorMap values = session.run(sample.inputs);
    for (const StateLink& link : stream.state) carried[link.input] = values.at(link.output);
    visit(position, values);
  }
}

std::vector<std::string> with_state_outputs(std::vector<std::string> taps, const SampleStream& stream) {
  for (const StateLink& link : stream.state) {
    if (std::ranges::find(taps, link.output) == taps.end()) taps.push_back(link.output);
  }
  return taps;
}

}  // namespace layerscope
