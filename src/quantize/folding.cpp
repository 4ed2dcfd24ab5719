#include "quantize/folding.h"

#include <cmath>

#include "hardware/fusion.h"
#include "quantize/encodings.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// y = gain * x + shift, for each output channel.
struct ChannelAffine {
  std::vector<double> gain;
  std::vector<double> shift;
};

std::vector<double> for_each_channel(const Graph& graph, const std::string& constant, size_t channels) {
  std::vector<double> values = to_doubles(graph.constants.at(constant));
  if (values.size() == 1) values.resize(channels, values[0]);
  return values;
}

void compose(ChannelAffine& affine, const Node& node, const std::string& input, const Graph& graph) {
  const size_t channels = affine.gain.size();
  const auto operand = [&](size_t slot) { return for_each_channel(graph, node.input(slot), channels); };
  std::vector<double> gain(channels, 1);
  std::vector<double> shift(channels, 0);
  if (node.op == "BatchNormalization") {
    gain = operand(1);
    shift = operand(2);
    const std::vector<double> mean = operand(3);
    const std::vector<double> variance = operand(4);
    for (size_t c = 0; c < channels; ++c) {
      gain[c] /= std::sqrt(variance[c] + node.get("epsilon", 1e-5F));
      shift[c] -= mean[c] * gain[c];
    }
  } else {
    (node.op == "Mul" ? gain : shift) = operand(node.input(0) == input ? 1 : 0);
  }
  for (size_t c = 0; c < channels; ++c) {
    affine.gain[c] *= gain[c];
    affine.shift[c] = affine.shift[c] * gain[c] + shift[c];
  }
}

Tensor scaled_weights(const Node& head, const Tensor& weights, const std::vector<double>& gain) {
  const bool channels_first = head.op == "Conv" || (head.op == "Gemm" && head.get<int64_t>("transB", 0) != 0);
  const auto [outer, size, inner] = split_at(weights.shape(), channels_first ? 0 : 1);
  // ConvTranspose holds its groups along the first axis, and each group's output channels along the second.
  const int64_t rows_in_group = head.op == "ConvTranspose" ? outer / head.get<int64_t>("group", 1) : outer;
  Tensor scaled = weights.clone();
  const std::span<float> values = scaled.mutable_values<float>();
  for (int64_t row = 0; row < outer * size; ++row) {
    const double factor = gain.at(row / size / rows_in_group * size + row % size);
    for (float& value : values.subspan(row * inner, inner)) value = static_cast<float>(value * factor);
  }
  return scaled;
}

// A MatMul has no bias to fold into, so what follows it stays a node of its layer.
bool can_absorb(const Node& head, const ModelView& model) {
  const Tensor* weights = model.graph().find_constant(head.input(1));
  if (!has_weights(head.op) || head.op == "MatMul" || weights == nullptr || weights->dtype() != DType::f32)
    return false;
  if (head.get("alpha", 1.0F) != 1 || head.get("beta", 1.0F) != 1) return false;
  const Tensor* bias = model.graph().find_constant(head.input(2));
  return head.input(2).empty() ||
         (bias != nullptr && as_bias_vector(*bias).shape() == Shape{model.shape(head.outputs[0]).at(1)});
}

}  // namespace

Graph fold_into_weights(const ModelView& model, const Partition& parts) {
  Graph graph = model.graph();
  NameMaker names(graph);
  NameSet absorbed;
  for (const PlacedLayer& layer : parts.layers) {
    const Node& head = *layer.nodes.front();
    if (layer.precision == Precision::float32 || !can_absorb(head, model)) continue;
    std::string result = head.outputs[0];
    const auto channels = static_cast<size_t>(model.shape(result).at(1));
    ChannelAffine affine{std::vector<double>(channels, 1), std::vector<double>(channels, 0)};
    if (!head.input(2).empty()) affine.shift = for_each_channel(graph, head.input(2), channels);
    for (size_t i = 1; i < layer.nodes.size() && is_channel_affine(*layer.nodes[i], result, head, model); ++i) {
      compose(affine, *layer.nodes[i], result, graph);
      result = layer.nodes[i]->outputs[0];
      absorbed.insert(layer.nodes[i]->name);
    }
    if (result == head.outputs[0]) continue;

    Node& node = graph.nodes[model.topology().position(head)];
    node.inputs = {head.input(0), names.fresh(head.input(1) + "_folded"), names.fresh(head.name + "_bias")};
    node.outputs[0] = result;
    graph.constants[node.inputs[1]] = scaled_weights(head, graph.constants.at(head.input(1)), affine.gain);
    graph.constants[node.inputs[2]] = convert(Tensor::from({std::ssize(affine.shift)}, affine.shift), DType::f32);
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return absorbed.contains(node.name); });
  return graph;
}

}  // namespace layerscope
