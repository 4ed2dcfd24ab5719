#include "quantize/plan.h"

#include <algorithm>

#include "hardware/operators.h"
#include "quantize/qdq.h"

namespace layerscope {
namespace {

const Tensor* float_constant(const Graph& graph, const std::string& name) {
  const Tensor* constant = graph.find_constant(name);
  return constant != nullptr && constant->dtype() == DType::f32 && constant->size() > 0 ? constant : nullptr;
}

void round_product(QdqWriter& writer, Node& node, const WeightRule& rule, const QuantizationPlan& plan) {
  const Node original = node;
  const Tensor* weights = float_constant(writer.graph(), node.input(1));
  const Tensor* given_bias = float_constant(writer.graph(), node.input(2));
  const Tensor bias_vector = given_bias != nullptr ? as_bias_vector(*given_bias) : Tensor();
  const Tensor* bias = given_bias != nullptr ? &bias_vector : nullptr;
  const auto input = plan.tensors.find(node.input(0));
  const ProductEncodings encodings = product_encodings(
      node, *weights, bias, input == plan.tensors.end() ? std::nullopt : std::optional(input->second), rule);
  writer.set_constant(node, 1, original.input(1), *weights, encodings.weights);
  if (bias != nullptr && (encodings.bias || rule.precision == Precision::float16)) {
    writer.set_constant(node, 2, original.input(2), *bias, encodings.bias.value_or(encodings.weights));
  }
}

// The inputs that an accelerator stores as data. Others, such as Clip's bounds, become parameters of its kernel.
std::vector<size_t> stored_operands(const Node& node) {
  if (node.op == "GRU" || node.op == "LSTM" || node.op == "RNN") return {1, 2};
  if (node.op == "Gather" || has_weights(node.op)) return {0};
  std::vector<size_t> slots;
  if (node.op == "Add" || node.op == "Sub" || node.op == "Mul" || node.op == "Concat") {
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) slots.push_back(slot);
  }
  return slots;
}

void round_constants(QdqWriter& writer, Node& node, WeightRule rule, const QuantizationPlan& plan) {
  if (has_weights(node.op) && float_constant(writer.graph(), node.input(1)) != nullptr) {
    round_product(writer, node, rule, plan);
  }
  for (const size_t slot : stored_operands(node)) {
    const std::string name = node.input(slot);
    const Tensor* constant = float_constant(writer.graph(), name);
    if (constant == nullptr) continue;
    const std::optional<int64_t> axis = channel_axis(node, slot, constant->shape());
    writer.set_constant(node, slot, name, *constant, weight_encoding(*constant, axis, rule));
  }
}

void round_tensors(QdqWriter& writer, const QuantizationPlan& plan) {
  Graph& graph = writer.graph();
  std::unordered_map<std::string, std::string> rounded;
  std::unordered_map<std::string, std::string> rounded_for_all;
  std::unordered_map<std::string, std::string> unrounded_outputs;
  for (const auto& [tensor, encoding] : plan.tensors) {
    const bool is_outside = plan.outside_tensors.contains(tensor);
    if (graph.is_output(tensor) && !is_outside) {
      writer.add_rounding(unrounded_outputs[tensor] = writer.fresh(tensor + "_unrounded"), tensor, encoding);
      continue;
    }
    writer.add_rounding(tensor, rounded[tensor] = writer.fresh(tensor + "_dequantized"), encoding);
    if (!is_outside) rounded_for_all[tensor] = rounded[tensor];
  }
  for (Node& node : graph.nodes) {
    rename_reads(node, plan.float_nodes.contains(node.name) ? rounded_for_all : rounded);
    for (std::string& output : node.outputs) {
      if (const auto found = unrounded_outputs.find(output); found != unrounded_outputs.end()) output = found->second;
    }
  }
}

}  // namespace

Graph apply_plan(Graph graph, const QuantizationPlan& plan) {
  QdqWriter writer(std::move(graph));
  for (Node& node : writer.graph().nodes) {
    const auto rule = plan.nodes.find(node.name);
    if (rule != plan.nodes.end()) round_constants(writer, node, rule->second, plan);
  }
  round_tensors(writer, plan);
  return std::move(writer).finish();
}

}  // namespace layerscope
