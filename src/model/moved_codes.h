#pragma once

#include "model/graph.h"

namespace layerscope {

// A model of integer operators hands codes straight to a Reshape, a MaxPool or the like. This puts each such node
// between a DequantizeLinear and a QuantizeLinear, as the QDQ form has it. Every tensor keeps its name and its values.
Graph with_moves_on_real_values(Graph graph);

}  // namespace layerscope
