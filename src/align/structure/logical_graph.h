#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "model/operators.h"
#include "model/topology.h"

namespace layerscope::structure {

inline constexpr int none = -1;

// The tensors that hold the same real numbers, up to rounding: one result and its conversions.
struct Value {
  std::vector<std::string> members;  // In graph order.
  int producer = none;
  // The value that this one merely reshapes or transposes, through any number of steps; else itself.
  int root = none;
  bool from_shapes = false;  // It depends on the inputs' shapes or a quantizer's scale, not on their elements.
  bool reordered = false;    // A Transpose lies between its root and it.
  // Of a root: its family in graph order, itself first, and the computing operations that read any of them.
  std::vector<int> family;
  std::vector<int> readers;
  bool family_has_output = false;
};

struct Operation {
  const Node* node = nullptr;
  std::string kind;          // See kind_of.
  bool is_layout = false;    // It only reshapes or transposes.
  std::vector<int> inputs;   // The values that flow through it, without constants and shape arguments.
  std::vector<int> outputs;  // One for each of the node's; `none` if omitted.
};

// A graph seen without its constants and number conversions, so that a model and its quantized twin look alike.
class LogicalGraph {
 public:
  // `sample` gives the tensors' types and shapes. It and the graph must outlive this. `computed` holds any results of
  // constant nodes that are at hand, so that large weights are not dequantized twice.
  LogicalGraph(const Graph& graph, const TensorMap& sample, TensorMap computed = {});

  const Graph& graph() const { return *graph_; }
  const Topology& topology() const { return topology_; }
  const std::vector<Value>& values() const { return values_; }
  const std::vector<Operation>& operations() const { return operations_; }
  const Value& value(int id) const { return values_[id]; }
  const Operation& operation(int id) const { return operations_[id]; }

  int value_of(const std::string& tensor) const;
  int root_of(int value) const { return values_[value].root; }
  // The member that this one converts; "" for a value's first member.
  const std::string& source_of(const std::string& member) const;
  // The sample's tensor, or an opaque one.
  const Tensor& tensor(const std::string& name) const;
  size_t size_of(int value) const { return tensor(values_[value].members.front()).size(); }
  const Shape& shape_of(int value) const { return tensor(values_[value].members.front()).shape(); }
  // Any tensor that does not depend on the inputs, computed if need be.
  const Tensor* constant(const std::string& name) const;
  // The same without keeping a bulky weight's values. Empty for any other tensor.
  std::function<Tensor()> constant_reader(const std::string& name) const;
  // True if the node makes a bulky weight whose values are not at hand.
  bool is_left_encoded(const Node* maker) const;
  Constants constants() const {
    return [this](const std::string& name) { return constant(name); };
  }

 private:
  int add_value(const std::string& name, int producer, bool from_shapes);
  const std::string* converted_input(const Node& node) const;
  void add_operation(const Node& node);
  const Tensor* at_hand(const std::string& name) const;

  const Graph* graph_;
  const TensorMap* sample_;
  Topology topology_;
  mutable TensorMap computed_;
  std::vector<Value> values_;
  std::vector<Operation> operations_;
  std::unordered_map<std::string, int> value_ids_;
  std::unordered_map<std::string, std::string> sources_;
};

}  // namespace layerscope::structure
