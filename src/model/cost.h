#pragma once

#include "model/topology.h"
#include "tensor/geometry.h"

namespace layerscope {

// What one inference asks of a node. A figure that needs an unknown shape is 0.
struct NodeCost {
  int64_t macs = 0;           // Multiply-accumulates of convolutions, matrix products and recurrent layers.
  bool macs_unknown = false;  // For lack of its sizes, or of the number of passes through its bodies.
  int64_t parameters = 0;
  int64_t input_elements = 0;  // Without the parameters.
  int64_t output_elements = 0;
  std::optional<Geometry> geometry;
};

NodeCost node_cost(const Node& node, const Topology& topology, const ValueInfos& values);

}  // namespace layerscope
