#pragma once

#include <functional>

#include "runtime/session.h"
#include "tensor/sample.h"

namespace layerscope {

// Runs the first `count` samples and hands over each one's tensors, one call at a time and in order. The session must
// tap the outputs that `state` feeds back. `feed` turns a sample's inputs into the model's, if they differ.
void run_each_sample(const Session& session, const SampleSource& samples, size_t count,
                     const std::vector<StateLink>& state, const std::function<void(size_t, const TensorMap&)>& visit,
                     const std::function<TensorMap(const TensorMap&)>& feed = nullptr);

}  // namespace layerscope
