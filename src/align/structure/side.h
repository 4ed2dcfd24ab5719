#pragma once

#include <optional>
#include <vector>

#include "align/structure/likeness.h"
#include "align/structure/logical_graph.h"

namespace layerscope::structure {

// One graph as the matcher questions it, with sketches made on first use.
class Side {
 public:
  explicit Side(const LogicalGraph& graph)
      : graph_(&graph), values_(graph.values().size()), constants_(graph.operations().size()) {}

  const LogicalGraph* operator->() const { return graph_; }
  // The real numbers of a value in the sample.
  Tensor real_tensor(int value) const;
  const Sketch& value_sketch(int value) const;
  // An operation's weights if it has any; else all its small constants, such as slice bounds, in a row.
  const Sketch& constant_sketch(int operation) const;

  std::vector<int> input_roots(int operation) const;
  // The operation's first output that is not omitted.
  int result(int operation) const;
  // The operations that compute from a root's elements, and not just from its shape.
  std::vector<int> data_readers(int root) const;
  // True for a step with one input that converters fold into a neighbour: a scale, a shift, a BatchNorm, a clamp.
  bool is_foldable(int operation) const;
  // The activation function that alone reads a root, or `none`.
  int sole_activation(int root) const;

 private:
  const LogicalGraph* graph_;
  mutable std::vector<std::optional<Sketch>> values_;
  mutable std::vector<std::optional<Sketch>> constants_;
};

}  // namespace layerscope::structure
