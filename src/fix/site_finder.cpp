#include "fix/sites.h"

#include <algorithm>
#include <cmath>

#include "model/channels.h"
#include "model/edits.h"
#include "model/qdq_reader.h"
#include "model/view.h"
#include "quantize/encodings.h"
#include "runtime/evaluate.h"
#include "runtime/exact.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

Scales style_of(const std::vector<Site>& sites) {
  bool symmetric = true;
  bool powers_of_two = true;
  for (const Site& site : sites) {
    if (!site.activation || !is_integer(site.encoding.dtype)) continue;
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
        model_{.graph = target, .folded = fold_constants(target), .values = std::make_shared<ValueInfos>(values)},
        has_half_codes_(quantizes_float16(target)) {
    for (const Pair& pair : alignment.pairs) partners_.emplace(pair.target, pair.reference);
    for (const Node& node : reference.nodes) {
      if (alignment.nodes.contains(node.name)) model_.node_names.emplace(alignment.nodes.at(node.name), node.name);
    }
    for (const Node& node : target.nodes) target_nodes_[node.name] = &node;
  }

  EditableModel find(const std::vector<WeightPair>& weights) && {
    for (const Node& node : target_.graph().nodes) add_activation(node);
    std::multimap<const Node*, const WeightPair*> biases;
    for (const WeightPair& pair : weights) {
      if (pair.slot == 2) biases.emplace(target_node_of(pair), &pair);
    }
    for (const WeightPair& pair : weights) add_weight(pair, biases);
    for (const Node& node : target_.graph().nodes) add_product(node);
    for (const Node& node : target_.graph().nodes) tie_joined(node);
    unpack_products();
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
    if (!has_half_codes_ && (widens || casts_to(node, DType::f16))) return Encoding{.dtype = DType::f16};
    if (!is(node, trait::encodes | trait::decodes)) return std::nullopt;
    return any_encoding_of(
        node, [&](const std::string& name) { return constant(name); }, target_.dtype(codes_of(node)));
  }

  // Beside codes, float16's own roundings are too small to count as sites.
  bool moves_values(const Node& node) const {
    const bool between_floats =
        is(node, trait::casts) && is_float(target_.dtype(node.input(0))) && is_float(target_.dtype(node.outputs[0]));
    return only_moves_data(node, model_.folded) || (has_half_codes_ && between_floats);
  }

  const Node* maker_of(const std::string& tensor, bool through_clamps = false) const {
    const Node* node = topology().producer(tensor);
    while (node != nullptr &&
           (moves_values(*node) || (through_clamps && clamp_bounds(node, constants_of(model_.folded))))) {
      node = topology().producer(node->input(0));
    }
    return node;
  }

  // The decoder that a tensor's elements come from, through nodes that only move them.
  const Node* decoder_behind(const std::string& tensor, bool through_clamps = false) const {
    const Node* node = maker_of(tensor, through_clamps);
    return node != nullptr && !is(node, trait::encodes) && !casts_to(*node, DType::f16) && encoding_of(*node) ? node
                                                                                                              : nullptr;
  }

  void add_readers(const std::string& tensor, std::vector<NodeInput>& readers) const {
    for (const Node* reader : topology().consumers(tensor)) {
      if (encoding_of(*reader) || is(reader, trait::reads_shape)) continue;
      for (size_t slot = 0; slot < reader->inputs.size(); ++slot) {
        if (reader->inputs[slot] == tensor && !converts(reader)) readers.push_back({reader->name, slot});
      }
      if (reader->input(0) != tensor || !moves_values(*reader)) continue;
      for (const std::string& output : reader->outputs) add_readers(output, readers);
    }
  }

  std::optional<size_t> site_of(const Node* decoder) const {
    const auto found = decoder == nullptr ? sites_.end() : sites_.find(decoder->name);
    return found == sites_.end() ? std::nullopt : std::optional(found->second);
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
    return head == nullptr ? "" : model_.in_reference(head->name);
  }

  Rounding describe_rounding(const Node& encoder) const {
    Rounding rounding{.encoder = encoder.name, .codes = encoder.outputs[0]};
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
    if (const auto bounds = result_bounds(maker_of(encoder.input(0)), constants_of(model_.folded))) return bounds;
    const Node* decoder = topology().sole_consumer(encoder.outputs[0]);
    return decoder == nullptr
               ? std::nullopt
               : telling_bounds(topology().sole_consumer(decoder->outputs[0]), constants_of(model_.folded));
  }

  void add_activation(const Node& encoder) {
    if (!is(encoder, trait::encodes) && !casts_to(encoder, DType::f16)) return;
    const std::string& input = encoder.input(0);
    const std::optional<Encoding> encoding = encoding_of(encoder);
    const std::vector<const Node*>& decoders = topology().consumers(encoder.outputs[0]);
    const auto decodes = [&](const Node* node) {
      const DType real = target_.dtype(node->outputs[0]);
      return encoding_of(*node) && (real == DType::f32 || (real == DType::f16 && is(node, trait::decodes)));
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
      const Node* maker = maker_of(input);
      const ActivationSite activation{.read_back = read_back,
                                      .bounds = bounds_that_matter(encoder, rounding),
                                      .decodes_to_half = target_.dtype(decoders[0]->outputs[0]) == DType::f16,
                                      .maker = maker != nullptr ? maker->name : ""};
      model_.sites.push_back({name, head_of(input), name, *encoding, 0, activation});
    }
    model_.sites[*index].activation->roundings.push_back(rounding);
    model_.sites[*index].elements += target_.elements(input);
    sites_by_input_[input] = index;
    sites_[encoder.name] = *index;
    for (const Node* decoder : decoders) {
      sites_[decoder->name] = *index;
      add_readers(decoder->outputs[0], model_.sites[*index].activation->readers);
    }
  }

  void tie_joined(const Node& node) {
    if (!is(node, trait::joins)) return;
    const std::optional<size_t> whole = site_of(topology().sole_consumer(node.outputs[0]));
    for (const std::string& input : node.inputs) {
      const std::optional<size_t> part = site_of(decoder_behind(input));
      if (!whole || !part || model_.sites[*part].encoding != model_.sites[*whole].encoding) continue;
      model_.sites[*whole].activation->joined.push_back(*part);
      model_.sites[*part].activation->joined.push_back(*whole);
    }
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

  void add_bias(WeightSite& site, const Node& node, const std::multimap<const Node*, const WeightPair*>& biases) const {
    site.expected_bias = site.actual_bias = bias_of(node);
    site.takes_bias = is(node, trait::takes_bias) && node.get("beta", 1.0F) == 1 && node.get("alpha", 1.0F) == 1 &&
                      (site.actual_bias ? site.actual_bias->shape() == Shape{output_channels(node, site.actual.shape())}
                                        : node.input(2).empty());
    const auto pair = biases.find(&node);
    if (!site.actual_bias || pair == biases.end()) return;
    if (const Tensor expected = truth_of(*pair->second, *site.actual_bias); expected.is_numeric())
      site.expected_bias = expected;
  }

  // A converter that trained the weights further has made them its own.
  static Tensor truth_of(const WeightPair& pair, const Tensor& stored) {
    const std::optional<Tensor> expected = pair.laid_out_like(stored, pair.expected);
    return expected && pair.relation == Relation::retrained ? stored : expected.value_or(Tensor());
  }

  std::optional<std::pair<WeightSite, Encoding>> stored_weights(const Node& node, size_t slot) const {
    const Constants constants = [&](const std::string& name) { return constant(name); };
    // A MatMul has no place for the bias that a MatMulNBits may hold.
    if (const auto packed = slot == 1 && node.input(5).empty() ? packed_weights(node, constants) : std::nullopt) {
      const WeightSite site{.actual = dequantize(packed->codes, packed->encoding), .is_packed = true};
      return std::pair(site, packed->encoding);
    }
    const Tensor* stored = constant(node.input(slot));
    const Node* decoder = decoder_behind(node.input(slot));
    const std::optional<Encoding> encoding = decoder != nullptr ? encoding_of(*decoder) : std::nullopt;
    if (stored == nullptr || !encoding || stored->dtype() != DType::f32 || encoding->dtype == DType::i32)
      return std::nullopt;
    const Node* last = topology().producer(node.input(slot));
    while (last != decoder && is(last, trait::casts | trait::passes)) last = topology().producer(last->input(0));
    return std::pair(WeightSite{.actual = *stored, .is_laid_out = last == decoder}, *encoding);
  }

  void add_weight(const WeightPair& pair, const std::multimap<const Node*, const WeightPair*>& biases) {
    const Node* node = target_node_of(pair);
    if (node == nullptr || makes_constants(*node, topology()) || (is(node, trait::plain_product) && pair.slot == 2))
      return;
    // The two sides may hold an Add's or a Mul's constant in different places.
    const bool is_swapped =
        is(node, trait::adds | trait::multiplies) && pair.slot < 2 && constant(node->input(pair.slot)) == nullptr;
    const NodeInput input{node->name, is_swapped ? 1 - pair.slot : pair.slot};
    auto stored = stored_weights(*node, input.slot);
    if (!stored) return;
    auto& [weight, encoding] = *stored;
    weight.input = input;
    weight.reader = *node;
    if (weight.is_packed) become_plain_product(weight.reader);
    weight.expected = truth_of(pair, weight.actual);
    if (!weight.expected.is_numeric() || !weight_sites_.emplace(input, model_.sites.size()).second) return;
    if (is(node, trait::plain_product) && input.slot == 1) add_bias(weight, *node, biases);

    // A Gather reads only the rows that it returns.
    const int64_t elements =
        is(node, trait::looks_up) ? target_.elements(node->outputs[0]) : static_cast<int64_t>(weight.actual.size());
    model_.sites.push_back(
        {pair.name(), model_.in_reference(node->name), pair.tensor, encoding, elements, std::nullopt, weight});
  }

  std::optional<size_t> operand_of(const Node& node, size_t slot) const {
    const auto weight = weight_sites_.find({node.name, slot});
    return weight != weight_sites_.end() ? weight->second : site_of(decoder_behind(node.input(slot)));
  }

  Precision precision_held(const Node& node, size_t slot) const {
    if (is_integer(target_.dtype(node.input(slot)))) return Precision::int8;
    const Node* decoder = decoder_behind(node.input(slot));
    return precision_of(decoder != nullptr ? encoding_of(*decoder) : std::nullopt);
  }

  void add_product(const Node& node) {
    const NodeCost cost = node_cost(node, topology(), target_.values());
    if (cost.macs == 0) return;
    Product& product = model_.products.emplace_back(Product{node.name, cost, operand_of(node, 0), operand_of(node, 1),
                                                            precision_held(node, 0), precision_held(node, 1)});
    for (const std::optional<size_t>& operand : {product.input, product.weights}) {
      if (operand) model_.sites[*operand].products.push_back(model_.products.size() - 1);
    }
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
    if (!product.input) return;
    Site& input = model_.sites[*product.input];
    if (!input.activation || !input.encoding.is_affine()) return;
    Encoding implied = input.encoding;
    implied.scale = {product.bias_input_scale};
    if (!same_scale(implied.scale[0], input.encoding.scale[0])) input.activation->implied_encodings.push_back(implied);
  }

  void unpack_products() {
    const NodeIndex nodes(model_.folded);
    NameMaker names(model_.graph);
    for (const Site& site : model_.sites) {
      if (!site.weight || !site.weight->is_packed) continue;
      Node& node = nodes[site.weight->input.node];
      become_plain_product(node);
      set_input(model_.folded, names, node, 1, site.tensor + "_unpacked", site.weight->actual);
    }
  }

  const Graph& reference_;
  Topology reference_topology_;
  ModelView target_;
  const Alignment& alignment_;
  EditableModel model_;
  bool has_half_codes_;                          // The file quantizes float16 values.
  std::map<std::string, std::string> partners_;  // The reference's tensor for each of the target's.

  std::map<std::string, const Node*> target_nodes_;
  std::map<std::string, size_t> sites_;  // By encoder and decoder.
  std::map<std::string, std::optional<size_t>> sites_by_input_;
  std::map<NodeInput, size_t> weight_sites_;
};

}  // namespace

EditableModel find_sites(const Graph& reference, const Graph& target, const ValueInfos& values,
                         const Alignment& alignment, const std::vector<WeightPair>& weights) {
  return SiteFinder(reference, target, values, alignment).find(weights);
}

}  // namespace layerscope
