#include "hardware/fusion.h"

#include <algorithm>
#include <set>

namespace layerscope {
namespace {

using FreeTest = std::function<bool(const Node&)>;
// Nodes are in one vector, so their addresses sort in graph order.
using NodeSet = std::set<const Node*>;

// The longest pattern in use, a LayerNorm or a GELU with tanh, has about ten nodes.
constexpr size_t most_function_nodes = 24;

bool fits_a_function(const Node& node) { return is(node, trait::pointwise | trait::averages); }

// The pointwise nodes that depend on nothing but `source`.
NodeSet functions_of(const std::string& source, const ModelView& model, const FreeTest& is_free) {
  NodeSet nodes;
  std::vector<std::string> known = {source};
  const auto is_known = [&](const std::string& tensor) { return std::ranges::find(known, tensor) != known.end(); };
  for (size_t next = 0; next < known.size() && nodes.size() < most_function_nodes; ++next) {
    for (const Node* node : model.topology().consumers(known[next])) {
      if (!fits_a_function(*node) || !is_free(*node) || !std::ranges::all_of(model.data_inputs(*node), is_known)) {
        continue;
      }
      if (nodes.insert(node).second) known.push_back(node->outputs[0]);
    }
  }
  return nodes;
}

void collect_ancestors(const Node* node, const NodeSet& among, const ModelView& model, NodeSet& found) {
  if (!among.contains(node) || !found.insert(node).second) return;
  for (const std::string& input : node->inputs)
    collect_ancestors(model.topology().producer(input), among, model, found);
}

// True if only the last node's result is needed outside.
bool has_one_exit(const NodeSet& nodes, const ModelView& model) {
  return std::all_of(nodes.begin(), std::prev(nodes.end()), [&](const Node* node) {
    return !model.graph().is_output(node->outputs[0]) &&
           std::ranges::all_of(model.topology().consumers(node->outputs[0]),
                               [&](const Node* reader) { return nodes.contains(reader); });
  });
}

std::vector<const Node*> spelled_out_function(const Node& head, const ModelView& model, const FreeTest& is_free) {
  const std::vector<std::string> inputs = model.data_inputs(head);
  if (!fits_a_function(head) || inputs.size() != 1) return {&head};
  const NodeSet candidates = functions_of(inputs[0], model, is_free);
  for (auto last = candidates.rbegin(); last != candidates.rend(); ++last) {
    NodeSet nodes;
    collect_ancestors(*last, candidates, model, nodes);
    if (*nodes.begin() == &head && has_one_exit(nodes, model)) return {nodes.begin(), nodes.end()};
  }
  return {&head};
}

}  // namespace

bool is_channel_affine(const Node& node, const std::string& tensor, const Node& head, const ModelView& model) {
  const Shape shape = model.shape(tensor);
  if (shape.size() < 2 || node.outputs.size() != 1) return false;
  const size_t axis = is(head, trait::multiplies_matrices) ? shape.size() - 1 : 1;
  const auto is_constant = [&](const std::string& name) { return model.graph().find_constant(name) != nullptr; };
  if (is(node, trait::scales_channels)) {
    return axis == 1 && std::all_of(node.inputs.begin() + 1, node.inputs.end(), [&](const std::string& name) {
             return is_constant(name) && model.elements(name) == shape[1];
           });
  }
  if (!is(node, trait::adds | trait::multiplies)) return false;
  const std::string& operand = node.input(node.input(0) == tensor ? 1 : 0);
  const Shape sizes = model.shape(operand);
  if (!is_constant(operand) || sizes.size() > shape.size()) return false;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const size_t along = i + shape.size() - sizes.size();
    if (sizes[i] != 1 && (along != axis || sizes[i] != shape[axis])) return false;
  }
  return true;
}

std::vector<const Node*> fuse_from(const Node& head, const ModelView& model, const FreeTest& is_free) {
  std::vector<const Node*> nodes = spelled_out_function(head, model, is_free);
  if (head.outputs.size() != 1 || only_moves_data(head, model.graph())) return nodes;
  const auto follower = [&]() -> const Node* {
    const Node* next = model.topology().sole_consumer(nodes.back()->outputs[0]);
    return next != nullptr && is_free(*next) && model.data_inputs(*next).size() == 1 ? next : nullptr;
  };
  const Node* next = follower();
  while (is(head, trait::plain_product) && next != nullptr &&
         is_channel_affine(*next, nodes.back()->outputs[0], head, model)) {
    nodes.push_back(next);
    next = follower();
  }
  if (is(next, trait::clamps)) nodes.push_back(next);
  return nodes;
}

}  // namespace layerscope
