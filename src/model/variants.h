#pragma once

// The small ways in which a runtime gets a node wrong, each as an edit of the graph.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/operators.h"

namespace layerscope {

// An attribute that an operator's schema allows, with its default.
struct AttributeSpec {
  std::string name;
  std::optional<Attribute> fallback;
};

struct Variant {
  enum class Kind { attribute, other_operator, missing_clamp, gain, border };
  Kind kind = Kind::attribute;
  std::string does;   // Completes "the target ...". A fitted number follows it.
  std::string asked;  // Completes "the model asks for ...". May be empty.
  // Changes the node in a copy of its graph. New nodes are appended unsorted.
  std::function<void(Graph& graph, Node& node, double number)> edit;
  std::vector<double> starts;  // If the edit takes a number: where to look for it.
  int64_t least_opset = 0;
};

// What is known about the node beside itself.
struct NodeContext {
  const Graph& graph;
  std::vector<AttributeSpec> attributes;
  int64_t rank = 0;  // Of its first input.
};

// Every enum and flag, the axes, the numbers, and the operator's meaning in other opsets.
std::vector<Variant> attribute_variants(const Node& node, const NodeContext& context);
// The one variant that has all the attributes of `other`, if they differ.
std::optional<Variant> with_attributes_of(const Node& other, const Node& node, const NodeContext& context);
// A neighbour in its family, a missing or doubled step, and other readings of its operands.
std::vector<Variant> operator_variants(const Node& node, const NodeContext& context);
// What padding holds and where it goes, and how indices are counted.
std::vector<Variant> border_variants(const Node& node, const NodeContext& context);

}  // namespace layerscope
