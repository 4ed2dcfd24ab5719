#include "model/edits.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <cassert>
#include "base/error.h"

namespace layerscope {

const Node& node_named(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.nodes, name, &Node::name);
  if (found == graph.nodes.end()) fail("{}: lost the node '{}' while editing the model", graph.origin, name);
  return *found;
}

Node& node_named(Graph& graph, const std::string& name) {
  return graph.nodes[&node_named(std::as_const(graph), name) - graph.nodes.data()];
}

NodeIndex::NodeIndex(Graph& graph) {
  for (Node& node : graph.nodes) nodes_[node.name] = &node;
}

Node* NodeIndex::find(const std::string& name) const { return nodes_.contains(name) ? nodes_.at(name) : nullptr; }

void become_identity(Node& node, size_t slot) {
  node = {.name = node.name, .op = "Identity", .inputs = {node.input(slot)}, .outputs = {node.outputs.front()}};
}

void become_cast(Node& node, DType dtype) {
  become_identity(node);
  node.op = "Cast";
  node.attributes["to"] = static_cast<int64_t>(dtype);
}

void become_plain_product(Node& node) {
  node = {.name = node.name, .op = "MatMul", .inputs = {node.input(0), node.input(1)}, .outputs = node.outputs};
}

void become_clamp(Graph& graph, NameMaker& names, Node& node, Bounds bounds) {
  constexpr int64_t first_opset_with_clip_inputs = 11;
  become_identity(node);
  node.op = bounds.low == 0 && std::isinf(bounds.high) ? "Relu" : "Clip";
  if (node.op == "Relu") return;
  for (const auto& [name, bound] : {std::pair("min", bounds.low), std::pair("max", bounds.high)}) {
    const auto value = static_cast<float>(bound);
    if (graph.opset() < first_opset_with_clip_inputs) {
      node.attributes[name] = value;
    } else {
      set_input(graph, names, node, node.inputs.size(), node.name + "_" + name, Tensor::from<float>({}, {value}));
    }
  }
}

void set_input(Graph& graph, NameMaker& names, Node& node, size_t slot, const std::string& name, const Tensor& value) {
  node.inputs.resize(std::max(node.inputs.size(), slot + 1));
  graph.constants[node.inputs[slot] = names.fresh(name)] = value;
}

void append_step(Graph& graph, Step step, const std::string& input, const std::string& operand,
                 const std::string& result) {
  static const std::map<Step, std::string> ops = {
      {Step::add, "Add"}, {Step::multiply, "Mul"}, {Step::at_least, "Max"}, {Step::at_most, "Min"}};
  graph.nodes.push_back(
      {.name = result + "/step", .op = ops.at(step), .inputs = {input, operand}, .outputs = {result}});
}

std::string add_behind(Graph& graph, NameMaker& names, Node& producer, const std::string& tensor,
                       const std::string& addend) {
  assert(std::ranges::count(producer.outputs, tensor) == 1);
  std::string before = names.fresh(tensor);
  // `tensor` may be the very string that is replaced.
  const std::string result = std::exchange(*std::ranges::find(producer.outputs, tensor), before);
  append_step(graph, Step::add, before, addend, result);
  graph.nodes.back().name = addend;
  return before;
}

void bypass_identities(Graph& graph, const NameSet& nodes) {
  std::unordered_map<std::string, std::string> sources;
  const auto is_bypassed = [&](const Node& node) {
    return node.op == "Identity" && nodes.contains(node.name) && !graph.is_output(node.outputs[0]);
  };
  for (const Node& node : graph.nodes) {
    if (!is_bypassed(node)) continue;
    const std::string source = sources.contains(node.input(0)) ? sources.at(node.input(0)) : node.input(0);
    sources[node.outputs[0]] = source;
  }
  std::erase_if(graph.nodes, is_bypassed);
  for (Node& node : graph.nodes) rename_reads(node, sources);
}

const Tensor* value_of_constant(const Node* node) {
  return node != nullptr && node->op == "Constant" && node->domain.empty() ? node->find<Tensor>("value") : nullptr;
}

void hoist_constant_nodes(Graph& graph) {
  std::erase_if(graph.nodes, [&](const Node& node) {
    const Tensor* value = value_of_constant(&node);
    if (value != nullptr) graph.constants[node.outputs.front()] = *value;
    return value != nullptr;
  });
}

}  // namespace layerscope
