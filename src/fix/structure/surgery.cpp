#include "fix/structure/surgery.h"

namespace layerscope {

Surgery::Surgery(const EditableModel& model, const char* kind)
    : model_(model),
      kind_(kind),
      sites_(model),
      saved_nodes_(model_.graph),
      folded_nodes_(model_.folded),
      names_(model_.graph) {
  for (const Product& product : model.products) {
    if (!product.weights && product.fixed_weights != Precision::float32) fixed_products_.insert(product.target_node);
  }
}

std::optional<size_t> Surgery::site_of_bias(const NodeInput& input) const {
  const std::optional<size_t> site = input.slot == 2 ? sites_.of(NodeInput{input.node, 1}) : std::nullopt;
  return site && model_.sites[*site].weight.value().expected_bias ? site : std::nullopt;
}

const Tensor* Surgery::constant(const NodeInput& input) const {
  if (const std::optional<size_t> index = sites_.of(input)) {
    const Site& site = model_.sites[*index];
    const bool keeps_its_grid = site.encoding.is_affine() && !has_plain_codes(site);
    return keeps_its_grid || site.weight.value().is_packed ? nullptr : &site.weight->expected;
  }
  if (const std::optional<size_t> site = site_of_bias(input))
    return &model_.sites[*site].weight.value().expected_bias.value();
  const Tensor* values = model_.folded.find_constant(folded_nodes_[input.node].input(input.slot));
  return values != nullptr && values->dtype() == DType::f32 && !fixed_products_.contains(input.node) ? values : nullptr;
}

void Surgery::set_constant(const NodeInput& input, const Tensor& values) {
  const std::optional<size_t> of_bias = site_of_bias(input);
  if (const std::optional<size_t> site = of_bias ? of_bias : sites_.of(input)) {
    WeightSite& weight = model_.sites[*site].weight.value();
    (of_bias ? weight.expected_bias.value() : weight.expected) = values;
    edits_[*site] = rounded_anew(model_, *site, kind_);
    return;
  }
  Node& saved = saved_nodes_[input.node];
  set_input(model_.graph, names_, saved, input.slot, input.node + "_" + kind_, values);
  model_.folded.constants[folded_nodes_[input.node].inputs.at(input.slot) = saved.input(input.slot)] = values;
}

void Surgery::add_multiplication(const NodeInput& input, const Tensor& gains) {
  const std::string tensor = folded_nodes_[input.node].input(input.slot);
  const std::string operand = names_.fresh(input.node + "_gains");
  const std::string result = names_.fresh(input.node + "_" + kind_);
  added_.constants[operand] = gains;
  append_step(added_, Step::multiply, tensor, operand, result);
  saved_nodes_[input.node].inputs.at(input.slot) = folded_nodes_[input.node].inputs.at(input.slot) = result;
  model_.added_steps.push_back(element_count(model_.shape_of(tensor)));
}

void Surgery::set_range(size_t site, ValueRange range) {
  edits_[site] = range_edit(model_, site, range, model_.sites[site].precision(), kind_);
}

std::vector<size_t> Surgery::changed_sites() const {
  std::vector<size_t> sites;
  for (const auto& [site, edit] : edits_) sites.push_back(site);
  return sites;
}

EditableModel Surgery::finish() && {
  for (Graph* graph : {&model_.graph, &model_.folded}) {
    graph->nodes.insert(graph->nodes.end(), added_.nodes.begin(), added_.nodes.end());
    graph->constants.insert(added_.constants.begin(), added_.constants.end());
    sort_nodes(*graph);
  }
  model_.is_restructured = true;
  return settled(std::move(model_), edits_);
}

}  // namespace layerscope
