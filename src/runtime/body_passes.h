#pragma once

#include <memory>
#include <vector>

#include "model/bodies.h"
#include "tensor/sample.h"

namespace layerscope {

// One run through a body: a sample that takes the branch, or one iteration of a sample's loop.
struct BodyPass {
  size_t sample = 0;
  size_t iteration = 0;
  TensorMap inputs;
};

// A body as a model, with passes through it as its samples.
struct BodyPasses final : SampleSource {
  Graph model;  // Its inputs have types.
  std::vector<BodyPass> passes;
  size_t seen = 0;  // Of these, `passes` are a bounded number, evenly spread.

  size_t size() const override { return passes.size(); }
  Sample load(size_t index) const override;
};

// Follows the first `count` samples into the body. Fails if a pass needs something other than tensors.
BodyPasses follow_into_body(const Graph& model, const BodyPlace& place, const SampleSource& samples, size_t count,
                            const std::vector<StateLink>& state);

}  // namespace layerscope
