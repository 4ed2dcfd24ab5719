#include "model/bodies.h"

#include <algorithm>
#include <memory>

#include "model/edits.h"
#include "model/topology.h"

namespace layerscope {
namespace {

using Body = std::shared_ptr<const Graph>;

bool appends_to_sequence(const Node* node) { return node != nullptr && node->op == "SequenceInsert"; }

// Each is made by a node, and listed once.
void add_body_outputs(const Graph& body, NameMaker& names, Graph& part) {
  const Topology topology(body);
  NameSet listed;
  for (const ValueInfo& output : body.outputs) {
    const Node* maker = topology.producer(output.name);
    std::string name = appends_to_sequence(maker) ? maker->input(1) : output.name;
    if (topology.producer(name) == nullptr || !listed.insert(name).second) {
      const std::string source = std::exchange(name, names.fresh(name + "_out"));
      part.nodes.push_back({name, "Identity", {source}, {name}});
    }
    part.outputs.push_back({name});
  }
}

}  // namespace

std::vector<BodyPlace> bodies_in(const Graph& model) {
  std::vector<BodyPlace> places;
  for (const Node& node : model.nodes) {
    if (!node.domain.empty() || (node.op != "If" && node.op != "Loop" && node.op != "Scan")) continue;
    for (const char* attribute : {"then_branch", "else_branch", "body"}) {
      if (node.find<Body>(attribute) != nullptr) places.push_back({node.name, attribute});
    }
  }
  return places;
}

const Graph& body_at(const Graph& model, const BodyPlace& place) {
  return *std::get<Body>(node_named(model, place.node).attributes.at(place.attribute));
}

Graph body_as_model(const Graph& model, const BodyPlace& place, const std::vector<std::string>* known) {
  const Graph& body = body_at(model, place);
  const std::vector<std::string> reads = tensors_read({.attributes = {{"body", std::make_shared<const Graph>(body)}}});
  const Topology topology(model);
  std::vector<ValueInfo> given;
  for (const std::string& name : known != nullptr ? *known : reads) {
    if (!topology.is_constant(name)) given.push_back({name});
  }
  Graph part = extract(model, given, reads);
  part.outputs.clear();
  part.own_state.clear();
  part.metadata.clear();
  part.notes = {};
  // Names need only be unique within one graph.
  NameSet outer_nodes;
  for (const Node& node : part.nodes) outer_nodes.insert(node.name);
  for (Node node : body.nodes) {
    while (!outer_nodes.insert(node.name).second) node.name += "_";
    part.nodes.push_back(std::move(node));
  }
  for (const auto& [name, value] : body.constants) part.constants[name] = value;
  part.inputs.insert(part.inputs.begin(), body.inputs.begin(), body.inputs.end());
  NameMaker names(part);
  add_body_outputs(body, names, part);
  prune(part);
  return part;
}

void replace_body(Graph& model, const BodyPlace& place, Graph edited) {
  const Graph& old = body_at(model, place);
  const Topology topology(old);
  for (const ValueInfo& output : old.outputs) {
    if (const Node* maker = topology.producer(output.name); appends_to_sequence(maker)) edited.nodes.push_back(*maker);
  }
  Graph body{.name = old.name,
             .nodes = edited.nodes,
             .inputs = old.inputs,
             .outputs = old.outputs,
             .constants = edited.constants};
  prune_keeping_inputs(body);

  // A body may not hide a name of the graph around it.
  NameMaker names(model);
  std::unordered_map<std::string, std::string> renamed;
  const auto make_unique = [&](const std::string& name) {
    if (!name.empty() && topology.producer(name) == nullptr && !old.constants.contains(name))
      renamed[name] = names.fresh(name);
  };
  for (const auto& [name, value] : body.constants) make_unique(name);
  for (const Node& node : body.nodes) std::ranges::for_each(node.outputs, make_unique);
  rename_tensors(body, renamed);
  model.opsets.insert(edited.opsets.begin(), edited.opsets.end());
  node_named(model, place.node).attributes[place.attribute] = std::make_shared<const Graph>(std::move(body));
}

void rename_tensors(Graph& graph, const std::unordered_map<std::string, std::string>& renamed) {
  const auto rename = [&](std::string& name) {
    if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
  };
  for (Node& node : graph.nodes) {
    rename_reads(node, renamed);
    std::ranges::for_each(node.outputs, rename);
  }
  for (ValueInfo& output : graph.outputs) rename(output.name);
  for (ValueInfo& input : graph.inputs) rename(input.name);
  NameSet listed;
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return !listed.insert(input.name).second; });
  for (auto& [old_name, value] : std::exchange(graph.constants, {})) {
    std::string name = old_name;
    rename(name);
    graph.constants[name] = std::move(value);
  }
}

}  // namespace layerscope
