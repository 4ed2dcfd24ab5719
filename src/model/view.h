#pragma once

#include <string>
#include <vector>

#include "model/operators.h"
#include "model/topology.h"

namespace layerscope {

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
