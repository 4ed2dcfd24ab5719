#pragma once

#include "model/graph.h"
#include "tensor/sample.h"

namespace layerscope {

// The model as these samples run it: each If that goes the same way for all of them is replaced by that branch, with a
// note.
Graph with_steady_branches(const Graph& model, const SampleSource& samples, const std::vector<StateLink>& state);

}  // namespace layerscope
