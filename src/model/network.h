#pragma once

#include <map>
#include <string>

#include "model/topology.h"
#include "tensor/encoding.h"

namespace layerscope {

// One input of one node.
struct NodeInput {
  std::string node;  // Its id, `Node::name`.
  size_t slot = 0;
  auto operator<=>(const NodeInput&) const = default;
};

// A model as float arithmetic, with its roundings beside it rather than spelled out in nodes. So `graph` alone is the
// model without its activations' roundings, and changing a rounding is changing one entry.
struct Network {
  Graph graph;
  std::map<std::string, Encoding> tensors;  // Readers see these rounded.
  std::map<NodeInput, Encoding> weights;    // How a node holds a constant, whose values in `graph` are real.
  // Where a tensor's codes are decoded differently than they were made.
  std::map<std::string, Encoding> read_back;
  // For a tensor that is rounded as it enters an accelerator: the nodes that read it before that. The user does too.
  std::map<std::string, NameSet> unrounded_readers;
};

// Takes a graph's QuantizeLinear, DequantizeLinear and 16-bit Casts out of it. All tensors keep their names; one that
// held codes now holds the real values, and has the encoding. What cannot be said so, such as a scale that is computed
// for each sample, stays in the graph as nodes.
// So do the nodes that make the tensors in `kept`.
Network lift(Graph graph, const NameSet& kept = {});
// The graph in QDQ form. Every tensor keeps its name for its unrounded value, but outputs keep theirs for the rounded.
Graph lower(const Network& network);

}  // namespace layerscope
