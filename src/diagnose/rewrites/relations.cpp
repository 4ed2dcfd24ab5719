#include <algorithm>

#include "diagnose/measure/patterns.h"
#include "diagnose/rewrites/rewrites.h"

namespace layerscope {
namespace diagnosis {
namespace {

// By itself, a weight is a rounding or it is wrong.
Relation relation_alone(const WeightPair& pair) {
  const Series expected{pair.expected};
  const Series actual{pair.actual()};
  const double error = distance(expected, actual);
  if (error == 0) return Relation::rounded;
  Tensor nearest;
  if (pair.encoding && !failure_of([&] { nearest = round_trip(pair.expected, *pair.encoding); })) {
    const double least = distance(expected, {nearest}) + threshold::float_noise / 100 * energy(expected);
    if (pair.rescaled && error <= std::max(threshold::one_bit * least, threshold::gross * energy(expected)))
      return Relation::rounded;
    if (error <= threshold::nearest_code * least) return Relation::rounded;
    return error <= threshold::one_bit * least ? Relation::adapted : Relation::wrong;
  }
  // Floats may be codes that were dequantized when the file was written. Those follow the original, without a gain.
  const bool follows = error < energy(expected) / threshold::explains &&
                       match_gain(expected, actual).residual > error / threshold::clearly;
  return follows ? Relation::rounded : Relation::wrong;
}

bool could_be_trained(const WeightPair& pair) {
  const Series actual{pair.actual()};
  const double error = distance({pair.expected}, actual);
  return error < threshold::still_related * energy({pair.expected}) &&
         match_gain({pair.expected}, actual).residual > error / threshold::explains;
}

bool is_widespread(size_t some, size_t all) {
  return some > 1 && static_cast<double>(some) >= threshold::many_layers * static_cast<double>(all);
}

}  // namespace
}  // namespace diagnosis

void relate_weights(const Graph& reference, std::vector<WeightPair>& weights) {
  using namespace diagnosis;
  for_each_weight(weights, [&](size_t i) { weights[i].relation = relation_alone(weights[i]); });
  std::unordered_map<std::string, const Node*> nodes;
  for (const Node& node : reference.nodes) nodes[node.name] = &node;
  std::vector<WeightPair*> moved;
  std::vector<WeightPair*> trained;
  size_t products = 0;
  size_t trained_products = 0;
  size_t biases = 0;
  for (WeightPair& pair : weights) {
    const Node& node = *nodes.at(pair.node);
    const bool is_wrong = pair.relation == Relation::wrong;
    const bool is_bias = (is(node, trait::takes_bias) && pair.slot == 2) || is(node, trait::adds);
    const bool is_product = is(node, trait::product) && pair.slot == 1;
    products += is_product ? 1 : 0;
    biases += is_bias ? 1 : 0;
    // Rounding a bias either way is not worth a converter's effort.
    if (is_bias && pair.relation == Relation::adapted) pair.relation = Relation::rounded;
    const bool is_plain = pair.relation == Relation::rounded && !pair.encoding && !pair.rescaled;
    if (is_bias && (is_wrong || (is_plain && distance({pair.expected}, {pair.actual()}) >
                                                 threshold::approximation * energy({pair.expected})))) {
      moved.push_back(&pair);
    } else if (is_wrong && could_be_trained(pair)) {
      trained.push_back(&pair);
      trained_products += is_product ? 1 : 0;
    }
  }
  const auto adapted = static_cast<size_t>(std::ranges::count(weights, Relation::adapted, &WeightPair::relation));
  for (WeightPair& pair : weights) {
    if (pair.relation == Relation::adapted && !is_widespread(adapted, products)) pair.relation = Relation::rounded;
  }
  const bool retrained = is_widespread(trained_products, products);
  for (WeightPair* pair : trained) pair->relation = retrained ? Relation::retrained : pair->relation;
  for (WeightPair* pair : moved) {
    if (retrained || is_widespread(moved.size(), biases))
      pair->relation = retrained ? Relation::retrained : Relation::moved;
  }
}

}  // namespace layerscope
