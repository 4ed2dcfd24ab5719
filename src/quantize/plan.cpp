#include "quantize/plan.h"

#include <algorithm>
#include "model/operators.h"

namespace layerscope {
namespace {

const Tensor* float_constant(const Graph& graph, const std::string& name) {
  const Tensor* constant = graph.find_constant(name);
  return constant != nullptr && constant->dtype() == DType::f32 && constant->size() > 0 ? constant : nullptr;
}

void round_product(Network& network, const Node& node, const WeightRule& rule) {
  const Tensor* bias = float_constant(network.graph, node.input(2));
  const Tensor bias_vector = bias != nullptr ? as_bias_vector(*bias) : Tensor();
  const auto input = network.tensors.find(node.input(0));
  const ProductEncodings encodings =
      product_encodings(node, network.graph.constants.at(node.input(1)), bias != nullptr ? &bias_vector : nullptr,
                        input == network.tensors.end() ? std::nullopt : std::optional(input->second), rule);
  network.weights[{node.name, 1}] = encodings.weights;
  if (bias == nullptr || (!encodings.bias && rule.precision != Precision::float16)) return;
  network.weights[{node.name, 2}] = encodings.bias.value_or(encodings.weights);
  network.graph.constants[node.input(2)] = bias_vector;
}

void round_constants(Network& network, const Node& node, const WeightRule& rule) {
  if (is(node, trait::plain_product) && float_constant(network.graph, node.input(1)) != nullptr)
    round_product(network, node, rule);
  for (const size_t slot : stored_operands(node)) {
    const Tensor* constant = float_constant(network.graph, node.input(slot));
    if (constant == nullptr) continue;
    network.weights[{node.name, slot}] = weight_encoding(*constant, scale_axis(node, slot, constant->shape()), rule);
  }
}

}  // namespace

Network apply_plan(Graph graph, const QuantizationPlan& plan) {
  Network network{.graph = std::move(graph), .tensors = plan.tensors};
  for (const std::string& tensor : plan.outside_tensors) network.unrounded_readers[tensor];
  for (const Node& node : network.graph.nodes) {
    if (const auto rule = plan.nodes.find(node.name); rule != plan.nodes.end())
      round_constants(network, node, rule->second);
    if (!plan.float_nodes.contains(node.name)) continue;
    for (const std::string& read : tensors_read(node)) {
      if (plan.outside_tensors.contains(read)) network.unrounded_readers[read].insert(node.name);
    }
  }
  return network;
}

}  // namespace layerscope
