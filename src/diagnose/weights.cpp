#include "diagnose/weights.h"

#include "diagnose/patterns.h"
#include "diagnose/words.h"

namespace layerscope::diagnosis {
namespace {

bool is_bias_slot(const Node& node, size_t slot) {
  return is_one_of(node, {"Conv", "ConvTranspose", "Gemm", "LayerNormalization"}) && slot == 2;
}

WeightCheck check_weight(const WeightPair& pair, const Node& node) {
  const Series expected{pair.expected};
  const Series actual{pair.actual};
  const double error = distance(expected, actual);
  WeightCheck check{.pair = &pair,
                    .is_bias = is_bias_slot(node, pair.slot),
                    .honest = pair.actual,
                    .error_share = error > 0 ? error / std::max(energy(expected), error) : 0};
  if (error == 0) return check;
  Tensor rounded = pair.expected;
  if (pair.encoding && !failure_of([&] { rounded = round_trip(pair.expected, *pair.encoding); })) {
    // Choosing up or down freely, as adaptive rounding does, gives at most 4 times the error of the nearest code.
    check.faithful = error <= 4 * distance(expected, {rounded}) + 1e-12 * energy(expected);
  } else {
    // Floats may be codes that were dequantized when the file was written. Those follow the original, without a gain.
    check.faithful = check.error_share < 0.1 && match_gain(expected, actual).residual > error / 2;
  }
  if (!check.faithful) check.honest = rounded;
  return check;
}

}  // namespace

std::vector<WeightCheck> check_weights(const Specimen& specimen) {
  const Subject* owner = &specimen.subject;
  while (!owner->info().graph && owner->before() != nullptr) owner = owner->before();
  std::vector<WeightCheck> checks;
  if (owner->stage().weights == nullptr) return checks;
  std::unordered_map<std::string, const Node*> nodes;
  for (const Node* node : specimen.span.nodes) nodes[node->name] = node;
  for (const WeightPair& pair : *owner->stage().weights) {
    const auto node = nodes.find(pair.node);
    if (node == nodes.end() || pair.expected.shape() != pair.actual.shape()) continue;
    const bool whole = std::ranges::all_of(pair.folded, [&](const std::string& name) { return nodes.contains(name); });
    if (whole && (owner == &specimen.subject || pair.encoding)) checks.push_back(check_weight(pair, *node->second));
  }
  return checks;
}

Graph with_honest_weights(const Specimen& specimen, const std::vector<WeightCheck>& weights) {
  Graph model = specimen.model;
  NameMaker names(model);
  const auto node_named = [&](const std::string& name) -> Node& {
    return *std::ranges::find(model.nodes, name, &Node::name);
  };
  for (const WeightCheck& weight : weights) {
    Node& node = node_named(weight.pair->node);
    const std::string name = names.fresh("weight");
    node.inputs.resize(std::max(node.inputs.size(), weight.pair->slot + 1));
    node.inputs[weight.pair->slot] = name;
    model.constants[name] = weight.honest;
  }
  for (const WeightCheck& weight : weights) {
    for (const std::string& name : weight.pair->folded) {
      Node& node = node_named(name);
      const auto data =
          std::ranges::find_if(node.inputs, [&](const std::string& read) { return !model.constants.contains(read); });
      if (data != node.inputs.end())
        node = Node{.name = name, .op = "Identity", .inputs = {*data}, .outputs = {node.outputs[0]}};
    }
  }
  return model;
}

std::string describe_wrong_weight(const WeightCheck& weight) {
  const WeightPair& pair = *weight.pair;
  const Series expected{pair.expected};
  const Series actual{pair.actual};
  Match best = match_gain(expected, actual);
  for (const int64_t axis : {0, 1}) {
    const std::optional<Match> order = match_channel_order(expected, actual, axis);
    if (order && order->residual < best.residual / 2) best = *order;
  }
  const bool explained = best.residual < distance(expected, actual) / 10;
  return fmt::format("The target's {} '{}' is no rounding of the reference's ({}){}.",
                     weight.is_bias ? "bias" : "weight", weight.name(), decibels(weight.error_share),
                     explained ? ": its values are " + best.words : "");
}

}  // namespace layerscope::diagnosis
