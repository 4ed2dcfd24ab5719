#include "runtime/evaluate.h"

#include <algorithm>

#include "model/bulky_weights.h"
#include "model/edits.h"
#include "model/topology.h"
#include "runtime/session.h"

namespace layerscope {
namespace {

// The computed constants that the rest of the graph reads.
std::vector<std::string> constants_in_use(const Graph& graph, const Topology& topology, const NameSet& left) {
  std::vector<std::string> names;
  const auto note = [&](const std::string& name) {
    if (topology.is_constant(name) && topology.producer(name) != nullptr && !left.contains(name)) names.push_back(name);
  };
  for (const Node& node : graph.nodes) {
    if (!makes_constants(node, topology) || left.contains(node.outputs.front()))
      std::ranges::for_each(tensors_read(node), note);
  }
  for (const ValueInfo& output : graph.outputs) note(output.name);
  return names;
}

Graph fold_all_but(Graph graph, const NameSet& left) {
  const Topology topology(graph);
  const std::vector<std::string> wanted = constants_in_use(graph, topology, left);
  const TensorMap values = wanted.empty() ? TensorMap() : Session(graph, wanted).run({});

  // Going backwards, a constant node stays only to make a value that cannot be stored, such as a sequence.
  NameSet needed;
  for (const ValueInfo& output : graph.outputs) needed.insert(output.name);
  const auto must_be_computed = [&](const std::string& name) {
    return needed.contains(name) && !(values.contains(name) && values.at(name).is_numeric());
  };
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!makes_constants(*node, topology) || std::ranges::any_of(node->outputs, must_be_computed)) {
      for (std::string& name : tensors_read(*node)) needed.insert(std::move(name));
      kept.push_back(*node);
      continue;
    }
    for (const std::string& name : node->outputs) {
      if (needed.contains(name)) graph.constants[name] = values.at(name);
    }
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(graph.constants, [&](const auto& entry) { return !needed.contains(entry.first); });
  return graph;
}

}  // namespace

std::vector<std::string> all_tensors(const Graph& graph) {
  std::vector<std::string> names;
  for (const ValueInfo& input : graph.inputs) names.push_back(input.name);
  for (const Node& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

std::vector<std::string> observable_tensors(const Graph& graph) {
  const Topology topology(graph);
  std::vector<std::string> names = all_tensors(graph);
  std::erase_if(names, [&](const std::string& name) { return topology.is_constant(name); });
  for (const ValueInfo& output : graph.outputs) {
    if (topology.is_constant(output.name)) names.push_back(output.name);
  }
  return names;
}

ValueInfos describe_values(const Graph& graph, const TensorMap& tensors) {
  ValueInfos values;
  for (const TensorMap* map : {&graph.constants, &tensors}) {
    for (const auto& [name, tensor] : *map) {
      values[name] = {name, tensor.dtype()};
      if (tensor.dtype() != DType::undefined) values[name].shape = tensor.shape();
    }
  }
  return values;
}

ValueInfos observe_values(const Graph& graph, const TensorMap& inputs) {
  return describe_values(graph, Session(graph, all_tensors(graph)).run(inputs));
}

Graph fold_constants(Graph graph) {
  hoist_constant_nodes(graph);
  return fold_all_but(std::move(graph), {});
}

Graph fold_small_constants(Graph graph) {
  hoist_constant_nodes(graph);
  const NameSet encoded = weights_left_encoded(graph, Topology(graph));
  return fold_all_but(std::move(graph), encoded);
}

}  // namespace layerscope
