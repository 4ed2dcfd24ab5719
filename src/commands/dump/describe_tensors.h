#pragma once

#include <vector>

#include "backends/dumps/manifest.h"
#include "model/graph.h"

namespace layerscope {

// The model's inputs and node outputs in graph order, with what the graph says of them: their encodings, and as
// aliases the names that the same tensor has before and after rounding. `exact` is the model's exact form.
std::vector<ManifestTensor> describe_tensors(const Graph& model, const Graph& exact);

}  // namespace layerscope
