#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/session.h"
#include "tensor/sample.h"

namespace layerscope {

// Some of a source's samples, in the order in which they run.
struct SampleStream {
  std::shared_ptr<const SampleSource> source;
  std::vector<size_t> indices;
  std::vector<StateLink> state;
};

// The first `count` samples, or all if there are fewer.
SampleStream first_samples(std::shared_ptr<const SampleSource> source, size_t count, std::vector<StateLink> state);

// Runs the stream and calls `visit` with each sample's position and tensors, one call at a time and in order.
// Recurrent state is fed back, so the session must tap the linked outputs.
void run_stream(const Session& session, const SampleStream& stream,
                const std::function<void(size_t, const TensorMap&)>& visit);

// `taps`, and the outputs that the stream feeds back.
std::vector<std::string> with_state_outputs(std::vector<std::string> taps, const SampleStream& stream);

}  // namespace layerscope
