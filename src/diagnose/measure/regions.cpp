#include "diagnose/measure/regions.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace layerscope::diagnosis {

bool Span::has(Traits any) const {
  return std::ranges::any_of(nodes, [&](const Node* node) { return is(node, any); });
}

Regions::Regions(const Graph& graph, const ValueInfos& values, NameSet cuts)
    : graph_(&graph), values_(&values), topology_(graph), cuts_(std::move(cuts)) {
  for (const Node& node : graph.nodes) {
    if (layerscope::is_random(node, graph)) random_.insert(node.outputs.begin(), node.outputs.end());
  }
  random_.merge(downstream(random_));
  for (const ValueInfo& output : graph.outputs) exposed_.insert(output.name);
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (node.outputs.empty() || !exposed_.contains(node.outputs[0])) continue;
    if (is(node, trait::joins)) exposed_.insert(node.inputs.begin(), node.inputs.end());
    if (is(node, trait::rearranges | trait::casts)) exposed_.insert(node.input(0));
  }
}

DType Regions::dtype(const std::string& tensor) const {
  const auto found = values_->find(tensor);
  const bool numeric = found != values_->end() && !found->second.other_type && element_size(found->second.dtype) > 0;
  return numeric ? found->second.dtype : DType::undefined;
}

Span Regions::span(const std::string& tensor) const {
  Span span{.tensor = tensor};
  std::set<const Node*> nodes;  // Addresses ascend in graph order.
  NameSet seen;
  std::vector<const Node*> waiting;
  const auto visit = [&](const Node* node) {
    if (node != nullptr && nodes.insert(node).second) waiting.push_back(node);
  };
  visit(topology_.producer(tensor));
  while (!waiting.empty()) {
    const Node* node = waiting.back();
    waiting.pop_back();
    for (const std::string& read : tensors_read(*node)) {
      if (read.empty() || !seen.insert(read).second) continue;
      if (is_cut(read) || graph_->find_input(read) != nullptr) {
        span.inputs.push_back(read);
      } else {
        visit(topology_.producer(read));
      }
    }
  }
  span.nodes.assign(nodes.begin(), nodes.end());
  // A node with several outputs may be here for one of them and make a cut tensor too.
  std::erase_if(span.inputs, [&](const std::string& input) { return nodes.contains(topology_.producer(input)); });
  return span;
}

Graph Regions::model_of(const std::vector<const Node*>& nodes, const std::vector<std::string>& outputs) const {
  Graph model{.name = "region",
              .other_constants = graph_->other_constants,
              .other_constant_names = graph_->other_constant_names,
              .ir_version = std::max<int64_t>(graph_->ir_version, 4),  // Before 4, constants had to be inputs too.
              .opsets = graph_->opsets,
              .functions = graph_->functions,
              .origin = graph_->origin};
  NameSet known(model.other_constant_names.begin(), model.other_constant_names.end());
  for (const Node* node : nodes) {
    for (const std::string& read : tensors_read(*node)) {
      if (read.empty() || !known.insert(read).second) continue;
      if (const Tensor* constant = graph_->find_constant(read)) {
        model.constants[read] = *constant;
      } else if (const ValueInfo* input = graph_->find_input(read)) {
        model.inputs.push_back(*input);
      } else {
        model.inputs.push_back({.name = read, .dtype = dtype(read)});
      }
    }
    known.insert(node->outputs.begin(), node->outputs.end());
    model.nodes.push_back(*node);
  }
  for (const std::string& output : outputs) model.outputs.push_back({.name = output});
  return model;
}

NameSet Regions::spread(const NameSet& sources, bool through_cuts) const {
  NameSet reached;
  std::vector<std::string> waiting(sources.begin(), sources.end());
  while (!waiting.empty()) {
    const std::string tensor = std::move(waiting.back());
    waiting.pop_back();
    for (const Node* reader : topology_.consumers(tensor)) {
      for (const std::string& made : reader->outputs) {
        if (!made.empty() && reached.insert(made).second && (through_cuts || !is_cut(made))) waiting.push_back(made);
      }
    }
  }
  return reached;
}

NameSet Regions::downstream(const NameSet& sources) const { return spread(sources, true); }
NameSet Regions::next_to(const NameSet& sources) const { return spread(sources, false); }

}  // namespace layerscope::diagnosis
