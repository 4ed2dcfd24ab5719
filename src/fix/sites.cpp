#include "fix/sites.h"

#include <cmath>

namespace layerscope {

Precision Site::precision() const { return precision_of(encoding); }

const std::string& EditableModel::in_reference(const std::string& node) const {
  const auto found = node_names.find(node);
  return found != node_names.end() ? found->second : node;
}

Shape EditableModel::shape_of(const std::string& tensor) const {
  if (const Tensor* constant = folded.find_constant(tensor)) return constant->shape();
  const auto found = values->find(tensor);
  return found != values->end() ? found->second.shape.value_or(Shape()) : Shape();
}

SiteIndex::SiteIndex(const EditableModel& model) {
  for (size_t index = 0; index < model.sites.size(); ++index) {
    const Site& site = model.sites[index];
    if (site.weight) weights_[site.weight->input] = index;
    if (!site.activation) continue;
    for (const Rounding& rounding : site.activation->roundings) {
      conversions_[rounding.encoder] = index;
      for (const std::string& decoder : rounding.decoders) conversions_[decoder] = index;
    }
  }
}

std::optional<size_t> SiteIndex::of(const Node* conversion) const {
  const auto found = conversion != nullptr ? conversions_.find(conversion->name) : conversions_.end();
  return found != conversions_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<size_t> SiteIndex::of(const NodeInput& input) const {
  return weights_.contains(input) ? std::optional(weights_.at(input)) : std::nullopt;
}

bool converts(const Node* node) { return is(node, trait::encodes | trait::decodes | trait::casts); }

Precision precision_of(const std::optional<Encoding>& encoding) {
  if (!encoding || bit_width(encoding->dtype) > 16) return Precision::float32;
  if (!encoding->is_affine()) return Precision::float16;
  if (bit_width(encoding->dtype) < 8) return Precision::int4;
  return bit_width(encoding->dtype) == 16 ? Precision::int16 : Precision::int8;
}

bool same_scale(double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(a); }

}  // namespace layerscope
