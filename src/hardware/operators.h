#pragma once

#include <string>
#include <vector>

#include "model/topology.h"

namespace layerscope {

// True for an operator that only gives its input another shape, and so costs nothing.
bool is_view(const std::string& op);
// True if every output element is an element of the first input, or zero. Such a node keeps its input's encoding.
bool only_moves_data(const Node& node, const Graph& graph);
// True for an operator whose result at each position depends only on its inputs at that position.
bool is_pointwise(const std::string& op);
// True for the operators that multiply by a weight tensor in their second input.
bool has_weights(const std::string& op);

// A float model as a compiler sees it: constants folded, and shapes known from one sample.
class ModelView {
 public:
  // Both must outlive the view.
  ModelView(const Graph& graph, const ValueInfos& values);

  const Graph& graph() const { return *graph_; }
  const ValueInfos& values() const { return *values_; }
  const Topology& topology() const { return topology_; }

  // True for a constant, or a tensor computed from constants and shapes, which a compiler resolves.
  bool is_static(const std::string& tensor) const;
  bool is_static(const Node& node) const;
  // What a node reads that is not static, once each.
  std::vector<std::string> data_inputs(const Node& node) const;
  DType dtype(const std::string& tensor) const;
  // Empty where it is not known.
  Shape shape(const std::string& tensor) const;
  int64_t elements(const std::string& tensor) const;

 private:
  const Graph* graph_;
  const ValueInfos* values_;
  Topology topology_;
  NameSet from_shapes_;
};

}  // namespace layerscope
