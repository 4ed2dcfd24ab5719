#include "fix/sites.h"

#include <algorithm>
#include <cmath>

#include "model/cost.h"
#include "model/edits.h"
#include "model/qdq_reader.h"
#include "model/view.h"
#include "quantize/encodings.h"
#include "runtime/evaluate.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

Scales style_of(const std::vector<Site>& sites) {
  bool symmetric = true;
  bool powers_of_two = true;
  for (const Site& site : sites) {
    if (!site.activation || !site.encoding.is_affine()) continue;
    const auto [lowest, highest] = value_range(site.encoding.dtype);
    const auto zero = static_cast<double>(site.encoding.zero_point_at(0));
    int exponent = 0;
    symmetric &= zero == 0 || zero == (lowest + highest + 1) / 2;
    powers_of_two &= std::frexp(site.encoding.scale[0], &exponent) == 0.5;
  }
  if (!symmetric) return Scales::asymmetric;
  return powers_of_two ? Scales::power_of_two : Scales::symmetric;
}

class SiteFinder {
 public:
  SiteFinder(const Graph& reference, const Graph& target, const ValueInfos& values, const Alignment& alignment)
      : reference_(reference),
        reference_topology_(reference),
        target_(target, values),
        alignment_(alignment),
        model_{.graph = target, .folded = fold_constants(target)} {
    for (const Pair& pair : alignment.pairs) partners_.emplace(pair.target, pair.reference);
    for (const Node& node : reference.nodes) {
      if (alignment.nodes.contains(node.name)) node_partners_.emplace(alignment.nodes.at(node.name), node.name);
    }
    for (const Node& node : target.nodes) target_nodes_[node.name] = &node;
  }

  EditableModel find(const std::vector<WeightPair>& weights) && {
    for (const Node& node : target_.graph().nodes) add_activation(node);
    for (const WeightPair& pair : weights) add_weight(pair, weights);
    for (const Node& node : target_.graph().nodes) add_product(node);
    model_.scales = style_of(model_.sites);
    return std::move(model_);
  }

 private:
  const Topology& topology() const { return target_.topology(); }

  const Tensor* constant(const std::string& name) const {
    for (const Graph* graph : {&target_.graph(), &model_.folded}) {
      if (const Tensor* found = graph->find_constant(name)) return found;
    }
    return value_of_constant(topology().producer(name));
  }

  // Of a QuantizeLinear, a DequantizeLinear or a float16 Cast, if it is fixed.
  std::optional<Encoding> encoding_of(const Node& node) const {
    const bool widens = casts_to(node, DType::f32) && target_.dtype(node.input(0)) == DType::f16;
    if (widens || casts_to(node, DType::f16)) return Encoding{.dtype = DType::f16};
    if (!is(node, trait::encodes | trait::decodes)) return std::nullopt;
    return layerscope::encoding_of(
        node, [&](const std::string& name) { return constant(name); }, target_.dtype(codes_of(node)));
  }

  // The decoder that a tensor's elements come from, through nodes that only move them.
  const Node* decoder_behind(const std::string& tensor, bool through_clamps = false) const {
    const Node* node = topology().producer(tensor);
    while (node != nullptr && (only_moves_data(*node, model_.folded) ||
                               (through_clamps && clamp_bounds(node, constants_of(model_.folded))))) {
      node = topology().producer(node->input(0));
    }
    return node != nullptr && !is(node, trait::encodes) && encoding_of(*node) ? node : nullptr;
  }

  std::optional<size_t> site_of(const Node* decoder) const {
    const auto found = decoder == nullptr ? sites_.end() : sites_.find(decoder->name);
    return found == sites_.end() ? std::nullopt : std::optional(found->second);
  }

  std::string id_in_reference(const Node& node) const {
    return node_partners_.contains(node.name) ? node_partners_.at(node.name) : node.name;
  }

  // The first node of the layer that ends in `tensor`: the one that a fused activation or bias follows.
  std::string head_of(const std::string& tensor) const {
    const Node* head = topology().producer(tensor);
    while (is(head, trait::pointwise | trait::scales_channels)) {
      const std::vector<std::string> inputs = target_.data_inputs(*head);
      const Node* before = inputs.size() == 1 ? topology().producer(inputs[0]) : nullptr;
      if (before == nullptr || encoding_of(*before) || topology().sole_consumer(inputs[0]) == nullptr) break;
      head = before;
    }
    return head == nullptr ? "" : id_in_reference(*head);
  }

  Rounding describe_rounding(const Node& encoder) const {
    Rounding rounding{.encoder = encoder.name};
    std::vector<std::string> names = {encoder.outputs[0]};
    for (const Node* decoder : topology().consumers(encoder.outputs[0])) {
      rounding.decoders.push_back(decoder->name);
      names.push_back(decoder->outputs[0]);
    }
    names.push_back(encoder.input(0));
    const Node* maker = topology().producer(encoder.input(0));
    for (const std::string& name : names) {
      if (!partners_.contains(name)) continue;
      rounding.tensor = partners_.at(name);
      if (!clamp_bounds(maker, constants_of(model_.folded))) {
        rounding.implied_bounds =
            clamp_bounds(reference_topology_.producer(*rounding.tensor), constants_of(reference_));
      }
      break;
    }
    return rounding;
  }

  std::optional<Bounds> bounds_that_matter(const Node& encoder, const Rounding& rounding) const {
    if (rounding.implied_bounds) return rounding.implied_bounds;
    if (const auto bounds = clamp_bounds(topology().producer(encoder.input(0)), constants_of(model_.folded)))
      return bounds;
    const Node* decoder = topology().sole_consumer(encoder.outputs[0]);
    return decoder == nullptr
               ? std::nullopt
               : clamp_bounds(topology().sole_consumer(decoder->outputs[0]), constants_of(model_.folded));
  }

  void add_activation(const Node& encoder) {
    if (!is(encoder, trait::encodes) && !casts_to(encoder, DType::f16)) return;
    const std::string& input = encoder.input(0);
    const std::optional<Encoding> encoding = encoding_of(encoder);
    const std::vector<const Node*>& decoders = topology().consumers(encoder.outputs[0]);
    const auto decodes = [&](const Node* node) {
      return encoding_of(*node) && target_.dtype(node->outputs[0]) == DType::f32;
    };
    if (!encoding || target_.is_static(input) || target_.dtype(input) != DType::f32 || decoders.empty() ||
        !std::ranges::all_of(decoders, decodes) || target_.graph().is_output(encoder.outputs[0])) {
      return;
    }
    const Rounding rounding = describe_rounding(encoder);
    std::optional<Encoding> read_back;
    for (const Node* decoder : decoders) {
      if (encoding_of(*decoder) != encoding) read_back = encoding_of(*decoder);
    }
    std::optional<size_t> index =
        sites_by_input_.contains(input) ? sites_by_input_.at(input) : site_of(decoder_behind(input, true));
    if (index && model_.sites[*index].encoding != *encoding && encoding->is_affine()) {
      model_.sites[*index].activation->implied_encodings.push_back(*encoding);
    }
    if (!index || model_.sites[*index].encoding != *encoding || read_back) {
      index = model_.sites.size();
      const std::string name = rounding.tensor.value_or(input);
      const ActivationSite activation{.read_back = read_back, .bounds = bounds_that_matter(encoder, rounding)};
      model_.sites.push_back({name, head_of(input), name, *encoding, 0, activation});
    }
    model_.sites[*index].activation->roundings.push_back(rounding);
    model_.sites[*index].elements += target_.elements(input);
    sites_by_input_[input] = index;
    for (const Node* decoder : decoders) sites_[decoder->name] = *index;
  }

  const Node* target_node_of(const WeightPair& pair) const {
    const auto name = alignment_.nodes.find(pair.node);
    return name == alignment_.nodes.end() || !target_nodes_.contains(name->second) ? nullptr
                                                                                   : target_nodes_.at(name->second);
  }

  std::optional<Tensor> bias_of(const Node& node) const {
    const Tensor* bias = constant(node.input(2));
    return bias != nullptr ? std::optional(as_bias_vector(*bias)) : std::nullopt;
  }

  void add_bias(WeightSite& site, const Node& node, const std::vector<WeightPair>& pairs) const {
    site.expected_bias = site.actual_bias = bias_of(node);
    if (!site.actual_bias) return;
    for (const WeightPair& pair : pairs) {
      if (target_node_of(pair) != &node || pair.slot != 2) continue;
      if (const auto expected = pair.laid_out_like(*site.actual_bias, pair.expected)) site.expected_bias = expected;
    }
  }

  void add_weight(const WeightPair& pair, const std::vector<WeightPair>& pairs) {
    const Node* node = target_node_of(pair);
    if (node == nullptr || makes_constants(*node, topology()) || (is(node, trait::plain_product) && pair.slot == 2))
      return;
    const Tensor* stored = constant(node->input(pair.slot));
    const Node* decoder = decoder_behind(node->input(pair.slot));
    const std::optional<Encoding> encoding = decoder != nullptr ? encoding_of(*decoder) : std::nullopt;
    if (stored == nullptr || !encoding || stored->dtype() != DType::f32 || encoding->dtype == DType::i32) return;
    const std::optional<Tensor> expected = pair.laid_out_like(*stored, pair.expected);
    if (!expected || !weight_sites_.emplace(std::pair(node->name, pair.slot), model_.sites.size()).second) return;
    WeightSite weight{node->name, pair.slot, *expected, *stored};
    if (is(node, trait::plain_product) && pair.slot == 1) add_bias(weight, *node, pairs);

    // A Gather reads only the rows that it returns.
    const int64_t elements = target_.elements(is(node, trait::looks_up) ? node->outputs[0] : node->input(pair.slot));
    model_.sites.push_back(
        {pair.name(), id_in_reference(*node), pair.tensor, *encoding, elements, std::nullopt, weight});
  }

  Operand operand_of(const Node& node, size_t slot) const {
    if (is_integer(target_.dtype(node.input(slot)))) return {.precision = Precision::int8};
    const Node* decoder = decoder_behind(node.input(slot));
    const auto weight = weight_sites_.find({node.name, slot});
    return {weight != weight_sites_.end() ? weight->second : site_of(decoder),
            precision_of(decoder != nullptr ? encoding_of(*decoder) : std::nullopt)};
  }

  void add_product(const Node& node) {
    const int64_t macs = node_cost(node, topology(), target_.values()).macs;
    if (macs == 0) return;
    Product& product = model_.products.emplace_back(
        Product{node.name, id_in_reference(node), static_cast<double>(macs), operand_of(node, 0), operand_of(node, 1)});
    const Node* weights = topology().producer(node.input(1));
    const Node* bias = topology().producer(node.input(2));
    if (!is(node, trait::plain_product) || weights == nullptr || bias == nullptr) return;
    const std::optional<Encoding> weight_encoding = encoding_of(*weights);
    const std::optional<Encoding> bias_encoding = encoding_of(*bias);
    if (!weight_encoding || !weight_encoding->is_affine() || !bias_encoding || bias_encoding->dtype != DType::i32)
      return;
    product.bias = bias_of(node);
    product.weight_encoding = weight_encoding;
    product.bias_input_scale = static_cast<float>(bias_encoding->scale[0] / weight_encoding->scale[0]);
    if (!product.input.site) return;
    Site& input = model_.sites[*product.input.site];
    if (!input.activation || !input.encoding.is_affine()) return;
    Encoding implied = input.encoding;
    implied.scale = {product.bias_input_scale};
    if (!same_scale(implied.scale[0], input.encoding.scale[0])) {
      input.activation->implied_encodings.push_back(implied);
    }
  }

  const Graph& reference_;
  Topology reference_topology_;
  ModelView target_;
  const Alignment& alignment_;
  EditableModel model_;
  std::map<std::string, std::string> partners_;       // The reference's tensor for each of the target's.
  std::map<std::string, std::string> node_partners_;  // Likewise for nodes.
  std::map<std::string, const Node*> target_nodes_;
  std::map<std::string, size_t> sites_;  // By decoder.
  std::map<std::string, std::optional<size_t>> sites_by_input_;
  std::map<std::pair<std::string, size_t>, size_t> weight_sites_;  // By node and slot.
};

}  // namespace

Precision precision_of(const std::optional<Encoding>& encoding) {
  if (!encoding || bit_width(encoding->dtype) > 16) return Precision::float32;
  if (!encoding->is_affine()) return Precision::float16;
  return bit_width(encoding->dtype) == 16 ? Precision::int16 : Precision::int8;
}

bool same_scale(double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(a); }

EditableModel find_sites(const Graph& reference, const Graph& target, const ValueInfos& values,
                         const Alignment& alignment, const std::vector<WeightPair>& weights) {
  return SiteFinder(reference, target, values, alignment).find(weights);
}

}  // namespace layerscope
