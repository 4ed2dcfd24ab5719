#include "fix/branches.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "formats/onnx/onnx_file.h"
#include "model/branches.h"
#include "model/edits.h"
#include "model/operators.h"

namespace layerscope {
namespace {

struct InlinedIf {
  Node node;
  bool taken = false;
  NameSet outer_nodes;               // Those that were there before it was replaced.
  std::vector<std::string> readers;  // Those of them that read its results.
};

// `graph` becomes the whole model with those branches in place, and with all that only the others need.
std::vector<InlinedIf> replay(const Branching& branching, Graph& graph) {
  std::vector<InlinedIf> inlined;
  for (const auto& [name, taken] : branching.choices) {
    InlinedIf& one = inlined.emplace_back(InlinedIf{node_named(graph, name), taken});
    const Topology topology(graph);
    for (const Node& node : graph.nodes) one.outer_nodes.insert(node.name);
    one.outer_nodes.erase(name);
    for (const std::string& output : one.node.outputs) {
      for (const Node* reader : topology.consumers(output)) one.readers.push_back(reader->name);
    }
    inline_branch(graph, name, taken);
  }
  return inlined;
}

std::vector<std::string> read_beside_branch(const InlinedIf& one) {
  Node other = one.node;
  other.attributes.erase(branch_attribute(one.taken));
  return tensors_read(other);
}

// Copies from `whole` what makes the tensors that `graph` lacks.
void bring_back(Graph& graph, const Graph& whole, std::vector<std::string> needed) {
  NameSet known = {""};
  for (const ValueInfo& input : graph.inputs) known.insert(input.name);
  for (const auto& [name, values] : graph.constants) known.insert(name);
  for (const Node& node : graph.nodes) known.insert(node.outputs.begin(), node.outputs.end());
  const Topology topology(whole);
  while (!needed.empty()) {
    const std::string tensor = needed.back();
    needed.pop_back();
    if (!known.insert(tensor).second) continue;
    if (const Tensor* constant = whole.find_constant(tensor)) graph.constants[tensor] = *constant;
    const Node* maker = topology.producer(tensor);
    if (maker == nullptr) continue;
    graph.nodes.push_back(*maker);
    known.insert(maker->outputs.begin(), maker->outputs.end());
    std::ranges::copy(tensors_read(*maker), std::back_inserter(needed));
  }
  sort_nodes(graph);
}

// The branch's nodes: its own, and those that an edit added for them alone.
NameSet nodes_inside(const Graph& graph, const InlinedIf& one) {
  const Topology topology(graph);
  NameSet inside;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const auto is_result = [&](const std::string& output) { return std::ranges::count(one.node.outputs, output) > 0; };
    bool is_read_inside = false;
    bool is_read_outside = false;
    for (const std::string& output : node.outputs) {
      is_read_outside |= graph.is_output(output);
      for (const Node* reader : topology.consumers(output))
        (inside.contains(reader->name) ? is_read_inside : is_read_outside) = true;
    }
    if (std::ranges::any_of(node.outputs, is_result) ||
        (is_read_inside && !is_read_outside && !one.outer_nodes.contains(node.name)))
      inside.insert(node.name);
  }
  return inside;
}

void nest(Graph& graph, const InlinedIf& one) {
  NameMaker names(graph);
  Graph body{.name = branch_of(one.node, one.taken)->name, .outputs = branch_of(one.node, one.taken)->outputs};
  const NameSet inside = nodes_inside(graph, one);
  std::ranges::copy_if(graph.nodes, std::back_inserter(body.nodes),
                       [&](const Node& node) { return inside.contains(node.name); });
  std::erase_if(graph.nodes, [&](const Node& node) { return inside.contains(node.name); });
  std::unordered_map<std::string, std::string> renamed;
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    const std::string& result = one.node.outputs[i];
    body.outputs[i].name = renamed[result] = names.fresh(result + "_in_branch");
    const auto constant = graph.constants.extract(result);
    if (constant.empty()) continue;
    const std::string held = names.fresh(result + "_value");
    body.constants[held] = constant.mapped();
    body.nodes.insert(body.nodes.begin(), {names.fresh(held), "Identity", {held}, {result}});
  }
  for (Node& node : body.nodes) {
    rename_reads(node, renamed);
    for (std::string& output : node.outputs) output = renamed.contains(output) ? renamed.at(output) : output;
  }
  graph.nodes.push_back(one.node);
  graph.nodes.back().attributes[branch_attribute(one.taken)] = std::make_shared<const Graph>(std::move(body));
  sort_nodes(graph);
}

// A name may be given once in a graph and the bodies within it, but both branches of an If may use the same one.
void keep_names_apart(Graph& graph, const std::vector<InlinedIf>& inlined) {
  NameSet used;
  const std::function<void(const Graph&)> collect = [&](const Graph& body) {
    for (const auto& [name, values] : body.constants) used.insert(name);
    for (const Node& node : body.nodes) {
      used.insert(node.outputs.begin(), node.outputs.end());
      for (const Graph* inner : bodies_of(node)) collect(*inner);
    }
  };
  for (const InlinedIf& one : inlined) collect(*branch_of(one.node, !one.taken));
  NameMaker names(graph);
  std::unordered_map<std::string, std::string> renamed;
  for (const auto& [name, values] : std::exchange(graph.constants, {}))
    graph.constants[used.contains(name) ? renamed[name] = names.fresh(name + "_outer") : name] = values;
  for (Node& node : graph.nodes) rename_reads(node, renamed);
}

}  // namespace

std::optional<Graph> with_all_branches(Graph edited) {
  if (!edited.branching) return edited;
  const Branching branching = std::exchange(edited.branching, {}).value();
  Graph whole = convert_opset(*branching.whole, edited.opset());
  const std::vector<InlinedIf> inlined = replay(branching, whole);
  Graph needed = whole;
  prune_keeping_inputs(needed);
  const NodeIndex before(needed);
  const NodeIndex after(edited);
  std::vector<std::string> reads;
  for (const InlinedIf& one : inlined) {
    const auto is_merged = [&](const std::string& reader) {
      return before.find(reader) != nullptr && after.find(reader) == nullptr;
    };
    if (std::ranges::any_of(one.readers, is_merged)) return std::nullopt;
    std::ranges::copy(read_beside_branch(one), std::back_inserter(reads));
    std::ranges::copy(one.node.outputs, std::back_inserter(reads));
  }
  bring_back(edited, whole, reads);
  keep_names_apart(edited, inlined);
  for (const InlinedIf& one : std::views::reverse(inlined)) nest(edited, one);
  return edited;
}

NameSet read_by_other_branches(const Graph& inlined) {
  NameSet read;
  if (!inlined.branching) return read;
  Graph whole = *inlined.branching->whole;
  for (const InlinedIf& one : replay(*inlined.branching, whole)) {
    for (const std::string& tensor : read_beside_branch(one)) read.insert(tensor);
    read.insert(one.node.outputs.begin(), one.node.outputs.end());
  }
  Graph needed = whole;
  prune_keeping_inputs(needed);
  const NodeIndex kept(needed);
  for (const Node& node : whole.nodes) {
    if (kept.find(node.name) == nullptr && !is(node, trait::reads_shape))
      read.insert(node.inputs.begin(), node.inputs.end());
  }
  return read;
}

}  // namespace layerscope
