#include "align/structure/logical_graph.h"

#include <algorithm>

#include "model/bulky_weights.h"
#include "model/edits.h"
#include "runtime/session.h"

namespace layerscope::structure {

LogicalGraph::LogicalGraph(const Graph& graph, const TensorMap& sample, TensorMap computed)
    : graph_(&graph), sample_(&sample), topology_(graph), computed_(std::move(computed)) {
  for (const ValueInfo& input : graph.inputs) add_value(input.name, none, false);
  for (const Node& node : graph.nodes) {
    if (makes_constants(node, topology_)) continue;
    const std::string* source = converted_input(node);
    if (source == nullptr) {
      add_operation(node);
      continue;
    }
    const int id = value_of(*source);
    values_[id].members.push_back(node.outputs.front());
    value_ids_[node.outputs.front()] = id;
    sources_[node.outputs.front()] = *source;
    for (size_t slot = 1; slot < node.outputs.size(); ++slot) add_value(node.outputs[slot], none, true);
  }
  for (const ValueInfo& output : graph.outputs) {
    if (const int id = value_of(output.name); id != none) values_[root_of(id)].family_has_output = true;
  }
}

int LogicalGraph::add_value(const std::string& name, int producer, bool from_shapes) {
  if (name.empty()) return none;
  const auto id = static_cast<int>(values_.size());
  values_.push_back({.members = {name}, .producer = producer, .root = id, .from_shapes = from_shapes, .family = {id}});
  return value_ids_[name] = id;
}

// The input whose numbers the node passes on, if it is a mere conversion.
const std::string* LogicalGraph::converted_input(const Node& node) const {
  const auto holds_sums = [&](const std::string& name) { return is(topology_.producer(name), trait::sums_integers); };
  if (node.outputs.front().empty()) return nullptr;
  if (is(node, trait::multiplies)) {
    for (const std::string& name : node.inputs) {
      if (holds_sums(source_of(name))) return &name;
    }
  }
  const std::string& input = node.input(0);
  if (value_of(input) == none) return nullptr;
  const bool casts_reals = is(node, trait::casts) && is_float(tensor(node.outputs.front()).dtype()) &&
                           (is_float(tensor(input).dtype()) || holds_sums(input));
  const bool converts = is(node, trait::passes | trait::encodes | trait::decodes | trait::encodes_dynamically) &&
                        !is(node, trait::holds_codes);
  return casts_reals || converts ? &input : nullptr;
}

void LogicalGraph::add_operation(const Node& node) {
  const auto index = static_cast<int>(operations_.size());
  Operation operation{.node = &node,
                      .kind = kind_of(node, topology_.is_constant(node.input(1))),
                      .is_layout = is(node, trait::reshapes | trait::transposes) && value_of(node.input(0)) != none};
  for (const std::string& name : operation.is_layout ? std::vector{node.input(0)} : tensors_read(node)) {
    if (const int id = value_of(name); id != none) operation.inputs.push_back(id);
  }
  const auto is_from_shapes = [&](int id) { return values_[id].from_shapes; };
  const bool only_shapes = !operation.inputs.empty() && std::ranges::all_of(operation.inputs, is_from_shapes);
  if (!only_shapes) std::erase_if(operation.inputs, is_from_shapes);
  const bool reads_shape = is(node, trait::reads_shape);
  for (const std::string& name : node.outputs) {
    operation.outputs.push_back(add_value(name, index, only_shapes || reads_shape));
  }
  if (operation.is_layout && operation.outputs.front() != none) {
    const Value& parent = values_[operation.inputs.front()];
    Value& child = values_.back();
    child.root = parent.root;
    child.reordered = parent.reordered || is(node, trait::transposes);
    child.family.clear();
    values_[child.root].family.push_back(operation.outputs.front());
  } else {
    for (const int input : operation.inputs) {
      std::vector<int>& readers = values_[root_of(input)].readers;
      if (readers.empty() || readers.back() != index) readers.push_back(index);
    }
  }
  operations_.push_back(std::move(operation));
}

int LogicalGraph::value_of(const std::string& tensor) const {
  const auto found = value_ids_.find(tensor);
  return found == value_ids_.end() ? none : found->second;
}

const std::string& LogicalGraph::source_of(const std::string& member) const {
  static const std::string first;
  const auto found = sources_.find(member);
  return found == sources_.end() ? first : found->second;
}

const Tensor& LogicalGraph::tensor(const std::string& name) const {
  static const Tensor missing;
  const auto found = sample_->find(name);
  return found == sample_->end() ? missing : found->second;
}

const Tensor* LogicalGraph::at_hand(const std::string& name) const {
  if (const Tensor* stored = graph_->find_constant(name)) return stored;
  const auto computed = computed_.find(name);
  return computed != computed_.end() ? &computed->second : value_of_constant(topology_.producer(name));
}

bool LogicalGraph::is_left_encoded(const Node* maker) const {
  return maker != nullptr && at_hand(maker->outputs.front()) == nullptr &&
         decodes_bulky_weight(*maker, [this](const std::string& name) { return at_hand(name); });
}

const Tensor* LogicalGraph::constant(const std::string& name) const {
  if (const Tensor* value = at_hand(name)) return value;
  const Node* producer = topology_.producer(name);
  if (producer == nullptr || !topology_.is_constant(name)) return nullptr;
  if (is_left_encoded(producer)) return &(computed_[name] = decode_weight(*producer, constants()));
  std::vector<std::string> missing;
  for (const Node& node : graph_->nodes) {
    if (makes_constants(node, topology_) && !is_left_encoded(&node))
      missing.insert(missing.end(), node.outputs.begin(), node.outputs.end());
  }
  std::erase_if(missing, [&](const std::string& made) { return at_hand(made) != nullptr; });
  computed_.merge(Session(*graph_, missing).run({}));
  return &computed_.at(name);
}

std::function<Tensor()> LogicalGraph::constant_reader(const std::string& name) const {
  if (const Node* maker = topology_.producer(name); is_left_encoded(maker)) return weight_decoder(*maker, constants());
  const Tensor* value = constant(name);
  if (value == nullptr) return nullptr;
  return [held = *value] { return held; };
}

}  // namespace layerscope::structure
