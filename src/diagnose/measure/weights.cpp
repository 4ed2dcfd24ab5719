#include "diagnose/measure/weights.h"

#include "model/edits.h"

namespace layerscope::diagnosis {
namespace {

WeightCheck check_weight(const WeightPair& pair, const Node& node) {
  const Tensor actual = pair.actual();
  const double error = distance({pair.expected}, {actual});
  const double signal = energy({pair.expected});
  WeightCheck check{.pair = &pair,
                    .is_bias = (is(node, trait::takes_bias) && pair.slot == 2) || pair.relation == Relation::moved,
                    .honest = actual,
                    .faithful = pair.relation != Relation::wrong,
                    .error_share = error > 0 ? error / (signal > 0 ? signal : error) : 0};
  if (!check.faithful) check.honest = pair.expected;
  if (!check.faithful && pair.encoding) failure_of([&] { check.honest = round_trip(pair.expected, *pair.encoding); });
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
    if (node == nodes.end()) continue;
    const bool whole = std::ranges::all_of(pair.folded, [&](const std::string& name) { return nodes.contains(name); });
    if (whole && (owner == &specimen.subject || pair.encoding)) checks.push_back(check_weight(pair, *node->second));
  }
  return checks;
}

Graph with_honest_weights(const Specimen& specimen, const std::vector<WeightCheck>& weights) {
  Graph model = specimen.model;
  NameMaker names(model);
  for (const WeightCheck& weight : weights) {
    set_input(model, names, node_named(model, weight.pair->node), weight.pair->slot, "weight",
              weight.pair->to_reference(weight.honest));
    for (const std::string& name : weight.pair->folded) {
      Node& node = node_named(model, name);
      become_identity(node, model.constants.contains(node.input(0)) ? 1 : 0);
    }
  }
  return model;
}

const WeightCheck& most_harmful_weight(const Specimen& specimen, const std::vector<WeightCheck>& weights) {
  // A share of a small bias says nothing beside a share of the weights, so a moved one is tried alone.
  for (const WeightCheck& bias : weights) {
    if (!bias.is_bias || bias.error_share < threshold::negligible) continue;
    std::vector<WeightCheck> alone = weights;
    for (WeightCheck& other : alone) other.honest = other.pair == bias.pair ? other.honest : other.pair->expected;
    const double all = distance(specimen.run(with_honest_weights(specimen, weights)), specimen.replay);
    if (threshold::clearly * distance(specimen.run(with_honest_weights(specimen, alone)), specimen.replay) > all)
      return bias;
  }
  return *std::ranges::max_element(
      weights, {}, [](const WeightCheck& weight) { return std::pair(!weight.is_bias, weight.error_share); });
}

}  // namespace layerscope::diagnosis
