#include "model/branches.h"

#include <algorithm>

#include "model/topology.h"

namespace layerscope {

std::shared_ptr<const Graph> branch_of(const Node& node, bool condition) {
  return node.get<std::shared_ptr<const Graph>>(branch_attribute(condition), nullptr);
}

bool can_inline(const Node& node) {
  const auto is_plain = [&](bool condition) {
    const auto branch = branch_of(node, condition);
    return branch && branch->other_constants.empty() && branch->outputs.size() == node.outputs.size();
  };
  return node.op == "If" && node.domain.empty() && !node.input(0).empty() && is_plain(true) && is_plain(false);
}

void inline_branch(Graph& graph, const std::string& node, bool condition) {
  const auto place = std::ranges::find(graph.nodes, node, &Node::name);
  const std::shared_ptr<const Graph> branch = branch_of(*place, condition);
  const std::vector<std::string> outputs = place->outputs;
  place->attributes.clear();
  NameMaker names(graph);
  NameMaker node_names = names;  // A node may well bear its result's name.

  std::unordered_map<std::string, std::string> renamed;
  std::vector<Node> nodes = branch->nodes;
  const Topology topology(*branch);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& result = branch->outputs[i].name;
    if (outputs[i].empty() || (topology.producer(result) != nullptr && renamed.emplace(result, outputs[i]).second))
      continue;
    nodes.push_back({node + "_output", "Identity", {result}, {outputs[i]}});
  }
  for (const auto& [name, tensor] : branch->constants) graph.constants[renamed[name] = names.fresh(name)] = tensor;
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& inner = nodes[i];
    rename_reads(inner, renamed);
    const std::string label = inner.label();
    inner.name = node_names.fresh(inner.name);
    if (inner.name != label) inner.name_in_file = label;
    if (i >= branch->nodes.size()) continue;
    for (std::string& output : inner.outputs) {
      if (!output.empty())
        output = renamed.contains(output) ? renamed.at(output) : renamed[output] = names.fresh(output);
    }
  }
  graph.nodes.insert(graph.nodes.erase(place), nodes.begin(), nodes.end());
}

}  // namespace layerscope
