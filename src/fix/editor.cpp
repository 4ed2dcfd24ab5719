#include "fix/editor.h"

#include <algorithm>

#include "base/error.h"
#include "fix/half_precision.h"
#include "formats/onnx/onnx_file.h"
#include "model/edits.h"
#include "model/qdq_writer.h"
#include "runtime/session.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

enum class Purpose { run, probe, save };

bool reaches_beyond(const Encoding& encoding, Bounds bounds) {
  const auto [lowest, highest] = encoding.range();
  return lowest < bounds.low - encoding.scale[0] / 2 || highest > bounds.high + encoding.scale[0] / 2;
}

class Editor {
 public:
  Editor(const EditableModel& model, const Edits& edits, Graph graph, Purpose purpose)
      : model_(model),
        edits_(with_settled(model, edits)),
        purpose_(purpose),
        writer_(std::move(graph)),
        nodes_(writer_.graph()) {}

  Graph edit() && {
    for (const auto& [index, edit] : edits_) {
      const Site& site = model_.sites[index];
      if (site.weight) set_weights(index, *site.weight);
      if (!site.activation) continue;
      for (const Rounding& rounding : site.activation->roundings) {
        if (edit.encoding) {
          set_encoding(rounding, *edit.encoding, site.activation->decodes_to_half);
        } else {
          remove(rounding, site.activation->decodes_to_half);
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
  void set_encoding(const Rounding& rounding, const Encoding& encoding, bool decodes_to_half) {
    Node& encoder = nodes_[rounding.encoder];
    if (rounding.implied_bounds && reaches_beyond(encoding, *rounding.implied_bounds)) {
      Node& clamp = clamps_.emplace_back(Node{.name = writer_.fresh(encoder.name + "_clamp"),
                                              .inputs = {encoder.input(0)},
                                              .outputs = {writer_.fresh(encoder.input(0) + "_clamped")}});
      become_clamp(writer_.graph(), writer_.names(), clamp, *rounding.implied_bounds);
      encoder.inputs[0] = clamp.outputs[0];
    }
    writer_.set_encoding(encoder, encoding);
    for (const std::string& name : rounding.decoders) {
      writer_.set_encoding(nodes_[name], encoding);
      // A DequantizeLinear's result has the type of its scale.
      Tensor& scale = writer_.graph().constants.at(nodes_[name].input(1));
      if (decodes_to_half) scale = convert(scale, DType::f16);
    }
  }

  void remove(const Rounding& rounding, bool decodes_to_half) {
    become_identity(nodes_[rounding.encoder]);
    if (rounding.implied_bounds)
      become_clamp(writer_.graph(), writer_.names(), nodes_[rounding.encoder], *rounding.implied_bounds);
    if (purpose_ != Purpose::probe) removed_.insert(rounding.encoder);
    for (const std::string& decoder : rounding.decoders) {
      become_identity(nodes_[decoder]);
      removed_.insert(decoder);
      if (decodes_to_half) become_cast(nodes_[decoder], DType::f16);
    }
  }

  void set_constant(Node& node, size_t slot, const std::string& name, const Tensor& real,
                    const std::optional<Encoding>& encoding) {
    if (purpose_ == Purpose::save) return writer_.set_constant(node, slot, name, real, encoding);
    const bool is_bias = encoding && encoding->dtype == DType::i32;
    writer_.set_constant(node, slot, name, is_bias ? dequantize(stored_codes(real, *encoding), *encoding) : real, {});
  }

  void set_weights(size_t index, const WeightSite& site) {
    const EditedWeights edited = edited_weights(model_, edits_, index);
    const std::string& name = model_.sites[index].tensor;
    Node& node = nodes_[site.input.node];
    if (site.is_packed && purpose_ == Purpose::save) {
      if (edited.encoding) return writer_.set_packed_weights(node, name, edited.weights, *edited.encoding);
      become_plain_product(node);
    }
    set_constant(node, site.input.slot, name, edited.weights, edited.encoding);
    if (edited.bias) set_constant(node, 2, name + "_bias", *edited.bias, edited.bias_encoding);
  }

  // Integer kernels ignore a bias's own scale, and take it to be the input's times the weights'.
  void follow_input_scale(const Product& product) {
    if (!product.bias || !product.weight_encoding || !product.input || !edits_.contains(*product.input)) return;
    if (product.weights && edits_.contains(*product.weights)) return;
    const std::optional<Encoding>& input = edits_.at(*product.input).encoding;
    if (input && same_scale(input->scale[0], product.bias_input_scale)) return;
    set_constant(nodes_[product.target_node], 2, product.target_node + "_bias", *product.bias,
                 input ? accumulator_encoding(*product.bias, *input, *product.weight_encoding) : std::nullopt);
  }

  const EditableModel& model_;
  Edits edits_;
  Purpose purpose_;
  QdqWriter writer_;
  NodeIndex nodes_;
  std::vector<Node> clamps_;
  NameSet removed_;
};

}  // namespace

Graph graph_to_run(const EditableModel& model, const Edits& edits) {
  return Editor(model, edits, model.folded, Purpose::run).edit();
}

Graph graph_with_encoders(const EditableModel& model, const Edits& edits) {
  return Editor(model, edits, model.folded, Purpose::probe).edit();
}

Graph graph_to_save(const EditableModel& model, const Edits& edits) {
  // Below its opset, ONNX Runtime's optimiser fails on a scale for each channel.
  const auto has_axis = [](const Site& site) {
    return site.encoding.scale.size() > 1 && site.encoding.block_size == 0;
  };
  int64_t needed = std::ranges::any_of(model.sites, has_axis) ? per_channel_opset : 0;
  for (const auto& [index, edit] : with_settled(model, edits)) {
    const Site& site = model.sites[index];
    if (edit.precision == Precision::int16) needed = sixteen_bit_opset;
    if (edit.precision == Precision::int8 && site.weight && !site.weight->is_packed)
      needed = std::max(needed, per_channel_opset);
  }
  const auto edited = [&](Graph graph) {
    Graph saved = with_half_nodes(Editor(model, edits, std::move(graph), Purpose::save).edit());
    for (Node& node : saved.nodes) {
      if (is(node, trait::holds_codes)) node.attributes.merge(saved.inexact_attributes[node.name]);
    }
    return saved;
  };
  if (model.graph.opset() >= needed) return edited(model.graph);
  try {
    Graph graph = edited(convert_opset(model.graph, needed));
    const Session loads(graph);
    return graph;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    return edited(model.graph);
  }
}

}  // namespace layerscope
