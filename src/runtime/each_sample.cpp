#include "runtime/each_sample.h"

#include "base/parallel.h"

namespace layerscope {

void run_each_sample(const Session& session, const SampleSource& samples, size_t count,
                     const std::vector<StateLink>& state, const std::function<void(size_t, const TensorMap&)>& visit,
                     const std::function<TensorMap(const TensorMap&)>& feed) {
  TensorMap carried;
  ordered_pipeline(count, state.empty() ? thread_count() : 1, [&](size_t index) {
    const Sample sample = samples.load(index);
    TensorMap inputs = feed ? feed(sample.inputs) : sample.inputs;
    if (!sample.starts_stream) {
      for (const auto& [name, value] : carried) inputs[name] = value;
    }
    return [&, index, values = session.run(inputs, sample.name)] {
      for (const StateLink& link : state) carried[link.input] = values.at(link.output);
      visit(index, values);
    };
  });
}

}  // namespace layerscope
