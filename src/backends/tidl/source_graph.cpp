#include "backends/tidl/source_graph.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "model/cost.h"

namespace layerscope::tidl {
namespace {

// The artifacts' record of each node of the reference, or null.
std::vector<const SourceNode*> match_records(const Artifacts& artifacts, const Graph& reference) {
  std::vector<const SourceNode*> records(reference.nodes.size());
  if (!artifacts.nodes_are_named) {
    // ONNX Runtime turns Constant nodes into initializers before it numbers the rest.
    const auto is_numbered = [](const Node& node) { return node.op != "Constant"; };
    if (std::ranges::count_if(reference.nodes, is_numbered) != std::ssize(artifacts.nodes)) return records;
    for (size_t i = 0, next = 0; i < records.size(); ++i) {
      if (is_numbered(reference.nodes[i])) records[i] = &artifacts.nodes[next++];
    }
    return records;
  }
  std::map<std::string, const SourceNode*> by_name;
  for (const SourceNode& node : artifacts.nodes) by_name.emplace(node.name, &node);
  for (size_t i = 0; i < records.size(); ++i) {
    const Node& node = reference.nodes[i];
    // A node without a name is listed under its first output.
    const auto found = by_name.find(node.label().empty() && !node.outputs.empty() ? node.outputs[0] : node.label());
    if (found != by_name.end() && (artifacts.from_tvm || found->second->op == node.op)) records[i] = found->second;
  }
  return records;
}

SourceNode source_node_of(const Node& node, const Topology& topology, const ValueInfos* values) {
  SourceNode source{.name = node.label().empty() ? node.name : node.label(), .op = node.op, .outputs = node.outputs};
  for (const std::string& input : tensors_read(node)) {
    if (!input.empty() && !topology.is_constant(input)) source.inputs.push_back(input);
  }
  std::erase(source.outputs, "");
  if (values == nullptr) return source;
  if (const auto value = values->find(source.outputs[0]); value != values->end()) source.shape = value->second.shape;
  const NodeCost cost = node_cost(node, topology, *values);
  source.macs = cost.macs;
  source.parameters = cost.parameters;
  return source;
}

std::string misfit_note(const Artifacts& artifacts, size_t matched) {
  if (artifacts.from_tvm) {
    return "The Relay graph does not name the model's nodes, so the share that is offloaded counts Relay operators, "
           "and "
           "only traces can tie layers to nodes.";
  }
  const std::vector<Path> compiled = files_ending(artifacts.folder.root / "model", ".onnx");
  return fmt::format(
      "Only {} of the {} nodes that TI's tools compiled are in this model, so placement is shown under their names. "
      "They "
      "simplify a model first: give {} as the reference.",
      matched, artifacts.nodes.size(),
      compiled.empty() ? "the copy in the work folder's model/" : compiled[0].string());
}

}  // namespace

SourceGraph place_nodes(const Artifacts& artifacts, const DeploymentRequest& request) {
  if (request.reference == nullptr) return {.nodes = artifacts.nodes};
  const Graph& reference = *request.reference;
  std::vector<const SourceNode*> records = match_records(artifacts, reference);
  const auto matched =
      static_cast<size_t>(std::ranges::count_if(records, [](const SourceNode* r) { return r != nullptr; }));

  // Where everything runs in one place, names do not matter.
  const SourceNode everything{.subgraph = artifacts.nodes.empty() ? std::nullopt : artifacts.nodes[0].subgraph};
  const auto is_there = [&](const SourceNode& node) { return node.subgraph == everything.subgraph; };
  const bool all_on_cpu = artifacts.nodes.empty() && artifacts.nets.empty();
  if (all_on_cpu || (artifacts.from_tvm && std::ranges::all_of(artifacts.nodes, is_there))) {
    std::ranges::fill(records, &everything);
  } else if (2 * matched < artifacts.nodes.size()) {
    return {.nodes = artifacts.nodes, .is_shown = false, .notes = {NoteKind::gap, misfit_note(artifacts, matched)}};
  }

  SourceGraph graph;
  const Topology topology(reference);
  for (size_t i = 0; i < records.size(); ++i) {
    const Node& node = reference.nodes[i];
    const auto is_computed = [&](const std::string& output) {
      return !output.empty() && !topology.is_constant(output);
    };
    if (std::ranges::none_of(node.outputs, is_computed)) continue;
    SourceNode& source = graph.nodes.emplace_back(source_node_of(node, topology, request.values));
    source.placed = records[i] != nullptr;
    if (!source.placed) continue;
    source.subgraph = records[i]->subgraph;
    source.remark = records[i]->remark;
  }
  return graph;
}

}  // namespace layerscope::tidl
