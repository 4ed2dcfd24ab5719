#include "fix/edits.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/onnx/onnx_file.h"
#include "model/edits.h"
#include "model/view.h"
#include "result/repair.h"
#include "runtime/session.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

bool reaches_beyond(const Encoding& encoding, Bounds bounds) {
  const auto [lowest, highest] = encoding.range();
  return lowest < bounds.low - encoding.scale[0] / 2 || highest > bounds.high + encoding.scale[0] / 2;
}

class Editor {
 public:
  Editor(const EditableModel& model, const Edits& edits, Graph graph)
      : model_(model), edits_(edits), writer_(std::move(graph)) {}

  Graph edit(bool keep_encoders) && {
    for (const auto& [index, edit] : edits_) {
      const Site& site = model_.sites[index];
      if (site.weight) set_weights(index, *site.weight);
      if (!site.activation) continue;
      for (const Rounding& rounding : site.activation->roundings) {
        if (edit.encoding) {
          set_encoding(rounding, *edit.encoding);
        } else {
          remove(rounding, keep_encoders);
        }
      }
    }
    for (const Product& product : model_.products) follow_input_scale(product);
    Graph& graph = writer_.graph();
    graph.nodes.insert(graph.nodes.end(), clamps_.begin(), clamps_.end());
    bypass_identities(graph, removed_);
    return std::move(writer_).finish();
  }

 private:
  Node& node(const std::string& name) { return node_named(writer_.graph(), name); }

  void set_encoding(const Rounding& rounding, const Encoding& encoding) {
    Node& encoder = node(rounding.encoder);
    if (rounding.implied_bounds && reaches_beyond(encoding, *rounding.implied_bounds)) {
      Node& clamp = clamps_.emplace_back(Node{.name = writer_.fresh(encoder.name + "_clamp"),
                                              .inputs = {encoder.input(0)},
                                              .outputs = {writer_.fresh(encoder.input(0) + "_clamped")}});
      become_clamp(writer_.graph(), writer_.names(), clamp, *rounding.implied_bounds);
      encoder.inputs[0] = clamp.outputs[0];
    }
    writer_.set_encoding(encoder, encoding);
    for (const std::string& decoder : rounding.decoders) writer_.set_encoding(node(decoder), encoding);
  }

  void remove(const Rounding& rounding, bool keep_encoder) {
    become_identity(node(rounding.encoder));
    if (rounding.implied_bounds)
      become_clamp(writer_.graph(), writer_.names(), node(rounding.encoder), *rounding.implied_bounds);
    if (!keep_encoder) removed_.insert(rounding.encoder);
    for (const std::string& decoder : rounding.decoders) {
      become_identity(node(decoder));
      removed_.insert(decoder);
    }
  }

  void set_weights(size_t index, const WeightSite& site) {
    const EditedWeights edited = edited_weights(model_, edits_, index);
    const std::string& name = model_.sites[index].tensor;
    writer_.set_constant(node(site.target_node), site.slot, name, edited.weights, edited.encoding);
    if (edited.bias)
      writer_.set_constant(node(site.target_node), 2, name + "_bias", *edited.bias, edited.bias_encoding);
  }

  // Integer kernels ignore a bias's own scale, and take it to be the input's times the weights'.
  void follow_input_scale(const Product& product) {
    if (!product.bias || !product.weight_encoding || !product.input.site || !edits_.contains(*product.input.site))
      return;
    if (product.weights.site && edits_.contains(*product.weights.site)) return;
    const Edit& input = edits_.at(*product.input.site);
    if (input.encoding && same_scale(input.encoding->scale[0], product.bias_input_scale)) return;
    std::optional<Encoding> encoding;
    if (input.encoding) {
      const std::vector<double>& scales = product.weight_encoding->scale;
      const std::vector<double> least = least_weight_scales(*product.bias, input.encoding->scale[0]);
      bool fits = product.bias->shape().size() == 1;
      for (size_t c = 0; c < least.size(); ++c) fits &= least[c] <= scales[c % scales.size()];
      if (fits) encoding = bias_encoding(least.size(), input.encoding->scale[0], *product.weight_encoding);
    }
    writer_.set_constant(node(product.target_node), 2, product.target_node + "_bias", *product.bias, encoding);
  }

  const EditableModel& model_;
  const Edits& edits_;
  QdqWriter writer_;
  std::vector<Node> clamps_;
  NameSet removed_;
};

std::optional<Encoding> input_encoding(const EditableModel& model, const Edits& edits, size_t weight_site) {
  for (const Product& product : model.products) {
    if (product.weights.site != weight_site || !product.input.site) continue;
    const auto edit = edits.find(*product.input.site);
    return edit != edits.end() ? edit->second.encoding : model.sites[*product.input.site].encoding;
  }
  return std::nullopt;
}

}  // namespace

Edit float_edit() { return {.kind = change_kind::to_float, .precision = Precision::float32}; }

Edits all_in_float(const EditableModel& model) {
  Edits edits;
  for (size_t site = 0; site < model.sites.size(); ++site) edits[site] = float_edit();
  return edits;
}

Precision precision_at(const EditableModel& model, const Edits& edits, size_t site) {
  return edits.contains(site) ? edits.at(site).precision : precision_of(model.sites[site].encoding);
}

Precision precision_at(const Edits& edits, const Operand& operand) {
  return operand.site && edits.contains(*operand.site) ? edits.at(*operand.site).precision : operand.precision;
}

bool is_needed_by_weights(const EditableModel& model, const Edits& edits, size_t site, Precision precision) {
  return std::ranges::any_of(model.products, [&](const Product& product) {
    if (product.input.site != site || !product.weights.site || !model.sites[*product.weights.site].weight) return false;
    const Precision weights = precision_at(edits, product.weights);
    return weights > product.weights.precision && weights > precision;
  });
}

EditedWeights edited_weights(const EditableModel& model, const Edits& edits, size_t site) {
  const WeightSite& weight = model.sites[site].weight.value();
  const Edit& edit = edits.at(site);
  EditedWeights edited{.weights = weight.expected, .bias = weight.expected_bias};
  if (!edit.bias_shift.empty()) {
    std::vector<double> bias = edit.bias_shift;
    const std::vector<double> before = edited.bias ? to_doubles(*edited.bias) : std::vector<double>{0};
    for (size_t c = 0; c < bias.size(); ++c) bias[c] += before[c % before.size()];
    edited.bias = convert(Tensor::from({std::ssize(bias)}, bias), DType::f32);
  }
  if (edit.precision == Precision::float32) return edited;
  const Node& node = node_named(model.graph, weight.target_node);
  if (!is(node, trait::plain_product) || weight.slot != 1) {
    edited.encoding = weight_encoding(edited.weights, scale_axis(node, weight.slot, edited.weights.shape()), edit.rule);
    return edited;
  }
  const ProductEncodings encodings = product_encodings(node, edited.weights, edited.bias ? &*edited.bias : nullptr,
                                                       input_encoding(model, edits, site), edit.rule);
  edited.encoding = encodings.weights;
  edited.bias_encoding = encodings.bias;
  return edited;
}

std::vector<size_t> changed_sites(const Edits& first, const Edits& second) {
  std::vector<size_t> sites;
  for (const auto& [site, edit] : first) {
    if (!second.contains(site) || second.at(site).precision != edit.precision) sites.push_back(site);
  }
  for (const auto& [site, edit] : second) {
    if (!first.contains(site)) sites.push_back(site);
  }
  return sites;
}

Graph apply_edits(const EditableModel& model, const Edits& edits, bool keep_encoders) {
  return Editor(model, edits, model.folded).edit(keep_encoders);
}

Graph apply_edits_in_standard_form(const EditableModel& model, const Edits& edits) {
  int64_t needed = 0;
  for (const auto& [site, edit] : edits) {
    if (edit.precision == Precision::int16) needed = sixteen_bit_opset;
    if (edit.precision == Precision::int8 && model.sites[site].weight) needed = std::max(needed, per_channel_opset);
  }
  const auto at_own_opset = [&] { return Editor(model, edits, model.graph).edit(false); };
  if (model.graph.opset() >= needed) return at_own_opset();
  try {
    Graph graph = Editor(model, edits, convert_opset(model.graph, needed)).edit(false);
    const Session loads(graph);
    return graph;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    return at_own_opset();
  }
}

}  // namespace layerscope
