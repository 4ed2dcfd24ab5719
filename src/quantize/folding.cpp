#include "quantize/folding.h"

#include "hardware/fusion.h"
#include "model/channels.h"
#include "quantize/encodings.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// A MatMul has no bias to fold into, so what follows it stays a node of its layer.
bool can_absorb(const Node& head, const ModelView& model) {
  const Tensor* weights = model.graph().find_constant(head.input(1));
  if (!is(head, trait::plain_product) || !is(head, trait::takes_bias) || weights == nullptr ||
      weights->dtype() != DType::f32)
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
    ChannelMap affine(channels);
    if (!head.input(2).empty()) affine.offset = to_doubles(graph.constants.at(head.input(2)));
    for (size_t i = 1; i < layer.nodes.size() && is_channel_affine(*layer.nodes[i], result, head, model); ++i) {
      if (!affine.append(*layer.nodes[i], constants_of(graph))) break;
      result = layer.nodes[i]->outputs[0];
      absorbed.insert(layer.nodes[i]->name);
    }
    if (result == head.outputs[0]) continue;

    Node& node = graph.nodes[model.topology().position(head)];
    node.inputs = {head.input(0), names.fresh(head.input(1) + "_folded"), names.fresh(head.name + "_bias")};
    node.outputs[0] = result;
    graph.constants[node.inputs[1]] = scale_output_channels(head, graph.constants.at(head.input(1)), affine.gain);
    graph.constants[node.inputs[2]] = convert(Tensor::from({std::ssize(affine.offset)}, affine.offset), DType::f32);
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return absorbed.contains(node.name); });
  return graph;
}

}  // namespace layerscope
