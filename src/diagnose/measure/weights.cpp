#include "diagnose/measure/weights.h"

#include "diagnose/measure/patterns.h"
#include "model/edits.h"

namespace layerscope::diagnosis {
namespace {

WeightCheck check_weight(const WeightPair& pair, const Node& node) {
  const Series expected{pair.expected};
  const Series actual{pair.actual};
  const double error = distance(expected, actual);
  WeightCheck check{.pair = &pair,
                    .is_bias = is(node, trait::takes_bias) && pair.slot == 2,
                    .honest = pair.actual,
                    .error_share = error > 0 ? error / std::max(energy(expected), error) : 0};
  if (error == 0) return check;
  Tensor rounded = pair.expected;
  if (pair.encoding && !failure_of([&] { rounded = round_trip(pair.expected, *pair.encoding); })) {
    // Adaptive rounding chooses up or down freely.
    check.faithful = error <= threshold::one_bit * distance(expected, {rounded}) + 1e-12 * energy(expected);
  } else {
    // Floats may be codes that were dequantized when the file was written. Those follow the original, without a gain.
    check.faithful = check.error_share < 1 / threshold::explains &&
                     match_gain(expected, actual).residual > error / threshold::clearly;
  }
  if (!check.faithful) check.honest = rounded;
  return check;
}

}  // namespace

std::vector<WeightCheck> check_weights(const Specimen& specimen) {
  const Subject* owner = &specimen.subject;
  while (!owner->shows_graph() && owner->before() != nullptr) owner = owner->before();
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
  for (const WeightCheck& weight : weights) {
    set_input(model, names, node_named(model, weight.pair->node), weight.pair->slot, "weight", weight.honest);
    for (const std::string& name : weight.pair->folded) {
      Node& node = node_named(model, name);
      become_identity(node, model.constants.contains(node.input(0)) ? 1 : 0);
    }
  }
  return model;
}

}  // namespace layerscope::diagnosis
