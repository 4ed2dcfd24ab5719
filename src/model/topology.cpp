#include "model/topology.h"

#include <algorithm>
#include <queue>

#include "base/error.h"
#include "model/operators.h"

namespace layerscope {
namespace {

const Graph* body_of(const Attribute& attribute) {
  const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
  return body == nullptr ? nullptr : body->get();
}

NameSet names_defined(const Graph& graph) {
  NameSet names(graph.other_constant_names.begin(), graph.other_constant_names.end());
  for (const ValueInfo& input : graph.inputs) names.insert(input.name);
  for (const auto& [name, value] : graph.constants) names.insert(name);
  for (const Node& node : graph.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  return names;
}

// Keeps what the outputs need, taking the tensors in `given` as already there.
void keep_needed(Graph& graph, const NameSet& given) {
  NameSet needed;
  for (const ValueInfo& output : graph.outputs) needed.insert(output.name);
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_wanted = [&](const std::string& name) { return needed.contains(name) && !given.contains(name); };
    if (std::ranges::none_of(node->outputs, is_wanted)) continue;
    for (std::string& name : tensors_read(*node)) needed.insert(std::move(name));
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(graph.constants,
                [&](const auto& entry) { return !needed.contains(entry.first) || given.contains(entry.first); });
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return !needed.contains(input.name); });
}

}  // namespace

std::vector<std::string> tensors_read(const Node& node) {
  std::vector<std::string> names = node.inputs;
  std::erase(names, "");
  for (const Graph* body : bodies_of(node)) {
    NameSet known = names_defined(*body);
    const auto note = [&](const std::string& name) {
      if (known.insert(name).second) names.push_back(name);
    };
    for (const Node& inner : body->nodes) std::ranges::for_each(tensors_read(inner), note);
    for (const ValueInfo& output : body->outputs) note(output.name);
  }
  return names;
}

size_t nested_node_count(const Node& node) {
  size_t count = 0;
  for (const Graph* body : bodies_of(node)) {
    for (const Node& inner : body->nodes) count += 1 + nested_node_count(inner);
  }
  return count;
}

std::vector<const Graph*> bodies_of(const Node& node) {
  std::vector<const Graph*> bodies;
  for (const auto& [key, attribute] : node.attributes) {
    if (const Graph* body = body_of(attribute)) bodies.push_back(body);
  }
  return bodies;
}

Topology::Topology(const Graph& graph)
    : graph_(&graph), constant_(graph.other_constant_names.begin(), graph.other_constant_names.end()) {
  for (const auto& [name, value] : graph.constants) constant_.insert(name);
  for (const ValueInfo& output : graph.outputs) outputs_.insert(output.name);
  for (const Node& node : graph.nodes) {
    bool constant = !is_random(node, graph);
    for (const std::string& name : tensors_read(node)) {
      std::vector<const Node*>& readers = consumers_[name];
      if (readers.empty() || readers.back() != &node) readers.push_back(&node);
      constant = constant && constant_.contains(name);
    }
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      producers_[name] = &node;
      if (constant) constant_.insert(name);
    }
  }
}

const Node* Topology::producer(const std::string& tensor) const {
  const auto found = producers_.find(tensor);
  return found == producers_.end() ? nullptr : found->second;
}

const std::vector<const Node*>& Topology::consumers(const std::string& tensor) const {
  static const std::vector<const Node*> none;
  const auto found = consumers_.find(tensor);
  return found == consumers_.end() ? none : found->second;
}

const Node* Topology::sole_consumer(const std::string& tensor) const {
  const std::vector<const Node*>& readers = consumers(tensor);
  return readers.size() == 1 && !outputs_.contains(tensor) ? readers.front() : nullptr;
}

bool makes_constants(const Node& node, const Topology& topology) {
  return std::ranges::any_of(node.outputs, [&](const std::string& name) { return topology.is_constant(name); });
}

void sort_nodes(Graph& graph) {
  const size_t count = graph.nodes.size();
  std::unordered_map<std::string, size_t> producers;
  for (size_t index = 0; index < count; ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (!name.empty() && !producers.emplace(name, index).second) {
        fail("{}: two nodes write the tensor '{}'", graph.origin, name);
      }
    }
  }
  std::vector<size_t> waiting(count);
  std::vector<std::vector<size_t>> readers(count);
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < count; ++index) {
    for (const std::string& name : tensors_read(graph.nodes[index])) {
      if (const auto producer = producers.find(name); producer != producers.end()) {
        readers[producer->second].push_back(index);
        ++waiting[index];
      }
    }
    if (waiting[index] == 0) ready.push(index);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    const size_t index = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[index]));
    for (const size_t reader : readers[index]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (sorted.size() != count) fail("{}: its nodes form a cycle, so they cannot run in any order", graph.origin);
  graph.nodes = std::move(sorted);
}

void prune(Graph& graph) { keep_needed(graph, {}); }

void prune_keeping_inputs(Graph& graph) {
  const std::vector<ValueInfo> inputs = graph.inputs;
  prune(graph);
  graph.inputs = inputs;
}

Graph extract(const Graph& graph, const std::vector<ValueInfo>& inputs, const std::vector<std::string>& outputs) {
  Graph part = graph;
  NameSet given;
  for (const ValueInfo& input : inputs) given.insert(input.name);
  std::erase_if(part.inputs, [&](const ValueInfo& input) { return given.contains(input.name); });
  part.inputs.insert(part.inputs.end(), inputs.begin(), inputs.end());
  part.outputs.clear();
  for (const std::string& name : outputs) part.outputs.push_back({.name = name});
  keep_needed(part, given);
  // A node kept for one of its outputs may also write a tensor that is now an input.
  std::optional<NameMaker> names;
  for (Node& node : part.nodes) {
    for (std::string& name : node.outputs) {
      if (!given.contains(name)) continue;
      if (!names) names.emplace(part);
      name = names->fresh(name + "_unused");
    }
  }
  return part;
}

void rename_reads(Node& node, const std::unordered_map<std::string, std::string>& renamed) {
  for (std::string& name : node.inputs) {
    if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
  }
  for (auto& [key, attribute] : node.attributes) {
    const Graph* body = body_of(attribute);
    if (body == nullptr) continue;
    std::unordered_map<std::string, std::string> visible = renamed;
    for (const std::string& local : names_defined(*body)) visible.erase(local);
    auto copy = std::make_shared<Graph>(*body);
    for (Node& inner : copy->nodes) rename_reads(inner, visible);
    attribute = std::shared_ptr<const Graph>(std::move(copy));
  }
}

NameMaker::NameMaker(const Graph& graph) { reserve(graph); }

void NameMaker::reserve(const Graph& graph) {
  taken_.merge(names_defined(graph));
  for (const Node& node : graph.nodes) {
    taken_.insert(node.name);
    for (const Graph* body : bodies_of(node)) reserve(*body);
  }
}

std::string NameMaker::fresh(const std::string& wanted) {
  std::string name = wanted;
  for (size_t suffix = 1; !taken_.insert(name).second; ++suffix) name = wanted + "_" + std::to_string(suffix);
  return name;
}

}  // namespace layerscope
