#include "engine/model_graph.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "model/cost.h"
#include "model/operators.h"

namespace layerscope {
namespace {

struct AttributeText {
  static constexpr size_t most_items = 16;

  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(float value) const { return fmt::format("{}", value); }
  std::string operator()(const std::string& value) const { return value.substr(0, 10 * most_items); }
  std::string operator()(const Tensor& value) const {
    return fmt::format("{} {}", to_string(value.dtype()), to_string(value.shape()));
  }
  std::string operator()(const std::shared_ptr<const Graph>& body) const {
    return count_of(body->nodes.size(), "node");
  }
  std::string operator()(const Serialized&) const { return "(not shown)"; }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    if (values.size() > most_items) return count_of(values.size(), "value");
    std::vector<std::string> items;
    for (const T& value : values) items.push_back((*this)(value));
    return "[" + join(items, ", ") + "]";
  }
};

}  // namespace

ModelGraph describe_graph(const Graph& reference, const ValueInfos& values) {
  const Topology topology(reference);
  ModelGraph described;
  for (const Node& node : reference.nodes) {
    if (makes_constants(node, topology)) continue;
    const NodeCost cost = node_cost(node, topology, values);
    GraphNode& shown = described.nodes.emplace_back(
        GraphNode{node.name, node.op, tensors_read(node), node.outputs, {}, cost.macs, cost.parameters, cost.geometry});
    std::erase(shown.outputs, "");
    shown.macs_unknown = cost.macs_unknown;
    for (const auto& [name, value] : node.attributes) shown.attributes[name] = std::visit(AttributeText{}, value);
    described.macs += cost.macs;
    for (const std::string& name : shown.inputs) {
      if (!topology.is_constant(name) || !values.contains(name) || described.constants.contains(name)) continue;
      const ValueInfo& value = values.at(name);
      const Shape& shape = described.constants[name] = value.shape.value_or(Shape());
      if (value.dtype != DType::i64 && is_fixed(shape)) described.parameters += element_count(shape);
    }
  }
  return described;
}

std::map<std::string, Region> paired_regions(const Graph& reference, const Alignment& alignment) {
  const Topology topology(reference);
  NameSet paired;
  for (const Pair& pair : alignment.pairs) paired.insert(pair.reference);
  std::map<std::string, Region> regions;
  for (const Pair& pair : alignment.pairs) {
    std::set<const Node*> nodes;  // They lie in one array, so this is graph order.
    for (std::vector<std::string> pending = {pair.reference}; !pending.empty();) {
      const Node* node = topology.producer(pending.back());
      pending.pop_back();
      if (node == nullptr || !nodes.insert(node).second) continue;
      for (const std::string& name : tensors_read(*node)) {
        if (!paired.contains(name) && !topology.is_constant(name)) pending.push_back(name);
      }
    }
    // Where several tensors share a partner, the region runs to the last of them.
    Region& region = regions[pair.target];
    region.tensor = pair.reference;
    for (const Node* node : nodes) region.nodes.push_back(node->name);
  }
  return regions;
}

}  // namespace layerscope
