#pragma once

// Small edits of a graph.

#include <string>

#include "model/operators.h"
#include "model/topology.h"

namespace layerscope {

// By its id, `Node::name`.
const Node& node_named(const Graph& graph, const std::string& name);
Node& node_named(Graph& graph, const std::string& name);

// Finds many nodes of one graph by their ids. Valid until nodes are added or removed.
class NodeIndex {
 public:
  explicit NodeIndex(Graph& graph);
  Node* find(const std::string& name) const;
  Node& operator[](const std::string& name) const { return *nodes_.at(name); }

 private:
  std::unordered_map<std::string, Node*> nodes_;
};

// The node keeps its name and its result, and passes one of its inputs on.
void become_identity(Node& node, size_t slot = 0);
void become_cast(Node& node, DType dtype);
// A MatMulNBits becomes the MatMul of its first two inputs, with its name and its result.
void become_plain_product(Node& node);
// Like `become_identity`, but it clamps its first input. `node` need not be among the graph's nodes yet.
void become_clamp(Graph& graph, NameMaker& names, Node& node, Bounds bounds);
// Gives a node a constant of its own as an input, under a name that starts with `name`.
void set_input(Graph& graph, NameMaker& names, Node& node, size_t slot, const std::string& name, const Tensor& value);
// An operation on each element, with a second operand that may be broadcast.
enum class Step { add, multiply, at_least, at_most };
// Appends a node: sort the nodes afterwards.
void append_step(Graph& graph, Step step, const std::string& input, const std::string& operand,
                 const std::string& result);
// Puts an Add behind `tensor`'s producer, and returns the name that the value before it now has. `addend` also names
// the new node, which is appended: sort the nodes afterwards.
std::string add_behind(Graph& graph, NameMaker& names, Node& producer, const std::string& tensor,
                       const std::string& addend);
// Removes those of the named nodes that pass their input on, unless they make an output.
void bypass_identities(Graph& graph, const NameSet& nodes);
// Turns the graph's Constant nodes into initializers of the same names.
void hoist_constant_nodes(Graph& graph);
// The value of a Constant node, or null.
const Tensor* value_of_constant(const Node* node);

}  // namespace layerscope
