#pragma once

#include <string>
#include <vector>

#include "model/operators.h"
#include "model/topology.h"

namespace layerscope::diagnosis {

// The reference's nodes between a paired tensor and its nearest paired ancestors.
struct Span {
  std::string tensor;
  std::vector<const Node*> nodes;   // In graph order; empty for an input of the model.
  std::vector<std::string> inputs;  // Paired tensors and inputs of the model.

  bool has(Traits any) const;
};

// The reference, seen as cut at its paired tensors. The graphs that it makes take those tensors under their own names.
class Regions {
 public:
  Regions(const Graph& graph, const ValueInfos& values, NameSet cuts);

  const Graph& graph() const { return *graph_; }
  const Topology& topology() const { return topology_; }
  bool is_cut(const std::string& tensor) const { return cuts_.contains(tensor); }
  // Undefined for a value without numbers.
  DType dtype(const std::string& tensor) const;

  Span span(const std::string& tensor) const;
  // `nodes` as a model of their own. What they read and do not make becomes an input or a constant.
  Graph model_of(const std::vector<const Node*>& nodes, const std::vector<std::string>& outputs) const;
  // True for a tensor that differs in every run, so that no error can be measured on it.
  bool is_random(const std::string& tensor) const { return random_.contains(tensor); }
  // Every tensor that depends on one of `sources`.
  NameSet downstream(const NameSet& sources) const;
  // The tensors that depend on one of `sources` with no cut in between.
  NameSet next_to(const NameSet& sources) const;
  // True if the tensor's values reach an output of the model unchanged, only moved about.
  bool is_exposed(const std::string& tensor) const { return exposed_.contains(tensor); }

 private:
  NameSet spread(const NameSet& sources, bool through_cuts) const;

  const Graph* graph_;
  const ValueInfos* values_;
  Topology topology_;
  NameSet cuts_;
  NameSet exposed_;
  NameSet random_;
};

}  // namespace layerscope::diagnosis
