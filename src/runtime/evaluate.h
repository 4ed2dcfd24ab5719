#pragma once

#include <string>
#include <vector>

#include "model/graph.h"

namespace layerscope {

// The inputs and every top-level node output, in graph order.
std::vector<std::string> all_tensors(const Graph& graph);
// The same without constants, except those that are outputs.
std::vector<std::string> observable_tensors(const Graph& graph);
// The true type and shape of every input, constant and node output, for one sample.
ValueInfos observe_values(const Graph& graph, const TensorMap& inputs);
// The same, from tensors that are already at hand.
ValueInfos describe_values(const Graph& graph, const TensorMap& tensors);
// Replaces the nodes that do not depend on the inputs (Constant, a weight's DequantizeLinear) with constants of the
// same names.
Graph fold_constants(Graph graph);
// The same, but the bulky weights of a large model stay encoded; see model/bulky_weights.h.
Graph fold_small_constants(Graph graph);

}  // namespace layerscope
