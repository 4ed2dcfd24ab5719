#include "runtime/exact.h"

#include <algorithm>
#include <set>

#include "formats/onnx/onnx_file.h"
#include "model/operators.h"
#include "model/topology.h"
#include "runtime/evaluate.h"
#include "runtime/session.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr const char* contrib_domain = "com.microsoft";
constexpr int64_t opset_with_axis = 13;

using Types = std::map<std::string, DType>;

// For each integer product, the slots of its 8-bit operands and their zero points.
const std::map<std::string, std::vector<std::pair<size_t, size_t>>> integer_operands = {
    {"MatMulInteger", {{0, 2}, {1, 3}}}, {"ConvInteger", {{0, 2}, {1, 3}}}, {"MatMulIntegerToFloat", {{0, 4}, {1, 5}}},
    {"DynamicQuantizeMatMul", {{1, 3}}}, {"QAttention", {{0, 6}, {1, 7}}},  {"DynamicQuantizeLSTM", {{1, 9}, {2, 11}}},
};

// Operators that do no float16 arithmetic, or whose output type follows their input's.
bool keeps_half(const Node& node, const Graph& graph) {
  static const std::set<std::string> ops = {"Cast", "CastLike", "Identity",       "Shape",
                                            "Size", "EyeLike",  "QuantizeLinear", "DequantizeLinear"};
  const bool calls_function = !node.domain.empty() && node.domain != contrib_domain;
  return ops.contains(node.op) || node.op.find("Sequence") != std::string::npos || node.op.starts_with("Optional") ||
         nested_node_count(node) > 0 || is_random(node, graph) || calls_function;
}

bool is_channels_last(const Node& node) { return node.get<int64_t>("channels_last", 0) != 0; }

class ExactRewriter {
 public:
  ExactRewriter(Graph& model, NameMaker& names, Graph& graph, TensorMap outer_constants, Types types)
      : model_(&model),
        names_(&names),
        graph_(&graph),
        constants_(std::move(outer_constants)),
        types_(std::move(types)) {
    for (const auto& [name, tensor] : graph.constants) constants_[name] = tensor;
    for (const Node& node : graph.nodes) {
      if (const auto* value = node.find<Tensor>("value"); value != nullptr && node.op == "Constant") {
        constants_[node.outputs.front()] = *value;
      }
    }
    for (const auto& [name, tensor] : constants_) types_[name] = tensor.dtype();
    for (const ValueInfo& input : graph.inputs) types_[input.name] = input.dtype;
  }

  void rewrite() {
    for (Node& node : std::exchange(graph_->nodes, {})) {
      rewrite_bodies(node);
      if (node.op == "MatMulNBits" && node.attributes.contains("accuracy_level"))
        graph_->inexact_attributes[node.name].insert(node.attributes.extract("accuracy_level"));
      if (integer_operands.contains(node.op)) make_unsigned(node);
      if (node.op == "QuantizeLinear") quantize_in_float32(node);
      if (!expand_qlinear(node)) emit_rounding_half(std::move(node));
    }
  }

 private:
  DType type_of(const std::string& name) const { return types_.contains(name) ? types_.at(name) : DType::undefined; }
  std::string fresh(const std::string& base) { return names_->fresh(base + synthetic_mark); }

  std::string add_constant(const std::string& base, const Tensor& value) {
    std::string name = fresh(base);
    graph_->constants[name] = constants_[name] = value;
    return name;
  }

  Node& emit(const std::string& op, std::vector<std::string> inputs, const std::string& output) {
    return graph_->nodes.emplace_back(Node{fresh(output + "_" + op), op, std::move(inputs), {output}});
  }

  std::string cast(const std::string& input, DType dtype, std::string output = "") {
    if (output.empty()) output = fresh(input);
    emit("Cast", {input}, output).attributes["to"] = static_cast<int64_t>(dtype);
    return output;
  }

  void rewrite_bodies(Node& node) {
    for (auto& [key, attribute] : node.attributes) {
      auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body == nullptr) continue;
      auto copy = std::make_shared<Graph>(**body);
      ExactRewriter inner(*model_, *names_, *copy, constants_, {});
      inner.round_half_ = false;
      inner.rewrite();
      *body = std::move(copy);
    }
  }

  std::string widened(const std::string& name) {
    if (!widened_.contains(name)) widened_[name] = cast(name, DType::f32);
    return widened_.at(name);
  }

  // A scale stays a constant, from which its encoding is read.
  std::string widened_scale(const std::string& name) {
    if (type_of(name) != DType::f16) return name;
    return constants_.contains(name) ? add_constant(name, convert(constants_.at(name), DType::f32)) : widened(name);
  }

  // ONNX Runtime's kernel for float16 truncates where it should round.
  void quantize_in_float32(Node& node) {
    if (type_of(node.input(0)) != DType::f16 && type_of(node.input(1)) != DType::f16) return;
    node.inputs[0] = widened(node.input(0));
    node.inputs.at(1) = widened_scale(node.input(1));
  }

  void emit_rounding_half(Node node) {
    const auto is_half = [&](const std::string& name) { return type_of(name) == DType::f16; };
    if (!round_half_ || keeps_half(node, *graph_) || std::ranges::none_of(node.inputs, is_half)) {
      graph_->nodes.push_back(std::move(node));
      return;
    }
    for (std::string& input : node.inputs) {
      if (is_half(input)) input = widened(input);
    }
    const std::vector<std::string> outputs = node.outputs;
    for (std::string& output : node.outputs) {
      if (is_half(output)) output = fresh(output);
    }
    graph_->nodes.push_back(node);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_half(outputs[i])) cast(node.outputs[i], DType::f16, outputs[i]);
    }
  }

  // Adding 128 to both an operand and its zero point leaves their difference as it was.
  std::string shifted(const std::string& name) {
    if (name.empty()) return add_constant("zero_point", Tensor::from<uint8_t>({}, {128}));
    if (!constants_.contains(name)) {
      const std::string sum = fresh(name);
      emit("Add", {cast(name, DType::i32), add_constant(name, Tensor::from<int32_t>({}, {128}))}, sum);
      return cast(sum, DType::u8);
    }
    const Tensor& source = constants_.at(name);
    Tensor codes(DType::u8, source.shape());
    std::ranges::transform(source.values<uint8_t>(), codes.mutable_values<uint8_t>().begin(),
                           [](uint8_t code) { return static_cast<uint8_t>(code ^ 0x80); });
    return add_constant(name, codes);
  }

  void make_unsigned(Node& node) {
    for (const auto& [operand, zero_point] : integer_operands.at(node.op)) {
      if (type_of(node.input(operand)) != DType::i8) continue;
      node.inputs.resize(std::max(node.inputs.size(), zero_point + 1));
      node.inputs[operand] = shifted(node.inputs[operand]);
      node.inputs[zero_point] = shifted(node.inputs[zero_point]);
    }
  }

  // Integer operators take one scale or zero point beside many of the other; DequantizeLinear does not.
  std::string matched_to(const std::string& name, const std::string& other) {
    if (!constants_.contains(name) || !constants_.contains(other)) return name;
    const Tensor single = constants_.at(name);
    const Shape shape = constants_.at(other).shape();
    if (single.size() != 1 || element_count(shape) == 1) return name;
    const std::vector<double> repeated(element_count(shape), to_doubles(single).front());
    return add_constant(name, convert(Tensor::from(shape, repeated), single.dtype()));
  }

  void emit_conversion(const std::string& op, const std::string& input, const std::string& scale,
                       const std::string& zero_point, int64_t axis, const std::string& output) {
    Node& node = emit(op, {input, matched_to(widened_scale(scale), zero_point), matched_to(zero_point, scale)}, output);
    if (zero_point.empty()) node.inputs.pop_back();
    if (constants_.contains(node.inputs[1]) && constants_.at(node.inputs[1]).size() == 1) return;
    node.attributes["axis"] = axis;
    if (model_->opset() >= opset_with_axis) return;
    node.domain = contrib_domain;
    model_->opsets.emplace(contrib_domain, 1);
  }

  // The real values of the codes in `slot`, whose scale and zero point follow it.
  std::string dequantized(const Node& node, size_t slot, int64_t axis = 1) {
    std::string real = fresh(node.input(slot));
    const std::string& scale = node.input(slot + 1);
    const std::string& zero_point = node.input(slot + 2);
    if (!constants_.contains(scale) || constants_.at(scale).shape().size() < 2) {
      emit_conversion("DequantizeLinear", node.input(slot), scale, zero_point, axis, real);
      return real;
    }
    // A stack of matrices has scales along several axes, which DequantizeLinear does not take.
    std::string steps = cast(node.input(slot), DType::f32);
    if (!zero_point.empty()) steps = emit("Sub", {steps, cast(zero_point, DType::f32)}, fresh(real)).outputs.front();
    emit("Mul", {steps, widened_scale(scale)}, real);
    return real;
  }

  // An int32 bias counts in the product of the two operands' scales.
  std::string dequantized_bias(const Node& node, size_t slot) {
    const std::string scale = fresh(node.input(slot) + "_scale");
    emit("Mul", {node.input(1), node.input(4)}, scale);
    std::string real = fresh(node.input(slot));
    emit_conversion("DequantizeLinear", node.input(slot), scale, "", -1, real);
    return real;
  }

  // Fills in the float operator's inputs, and returns the slot of the output's scale.
  std::optional<size_t> dequantize_inputs(const Node& node, Node& real) {
    static const std::set<std::string> unary = {"Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool"};
    if (real.op == "Conv") {
      real.inputs = {dequantized(node, 0), dequantized(node, 3, 0)};
      if (!node.input(8).empty()) real.inputs.push_back(dequantized_bias(node, 8));
      return 6;
    }
    if (real.op == "Gemm") {
      real.inputs = {dequantized(node, 0), dequantized(node, 3, node.get<int64_t>("transB", 0) != 0 ? 0 : 1)};
      if (!node.input(6).empty()) real.inputs.push_back(dequantized_bias(node, 6));
      real.attributes["beta"] = node.get("alpha", 1.0F);
      return 7;
    }
    if (real.op == "MatMul" || real.op == "Add" || real.op == "Mul") {
      real.inputs = {dequantized(node, 0, -2), dequantized(node, 3, -1)};
      return 6;
    }
    if (real.op == "Where") {
      real.inputs = {node.input(0), dequantized(node, 1), dequantized(node, 4)};
      return 7;
    }
    if (real.op == "Concat") {
      for (size_t slot = 2; slot < node.inputs.size(); slot += 3) real.inputs.push_back(dequantized(node, slot));
      return 0;
    }
    if (!unary.contains(real.op)) return std::nullopt;
    real.inputs = {dequantized(node, 0)};
    return 3;
  }

  bool expand_qlinear(const Node& node) {
    constexpr std::string_view prefix = "QLinear";
    if ((!node.op.starts_with(prefix) && node.op != "QGemm") || is_channels_last(node)) return false;
    // QLinearSoftmax says itself which opset's meaning its axis has.
    const bool has_other_meaning =
        node.op == "QLinearSoftmax" && node.get<int64_t>("axis", -1) != -1 &&
        (node.get("opset", model_->opset()) < opset_with_axis) != (model_->opset() < opset_with_axis);
    if (has_other_meaning && model_->opset() < opset_with_axis) return false;
    Node real = node;
    if (node.op == "QLinearSoftmax") real.attributes.emplace("axis", int64_t{-1});
    real.op = node.op == "QGemm" ? "Gemm" : node.op.substr(prefix.size());
    real.domain.clear();
    real.inputs.clear();
    real.attributes.erase("channels_last");
    real.attributes.erase("opset");
    const std::optional<size_t> scale = dequantize_inputs(node, real);
    if (!scale) return false;
    const std::string& output = node.outputs.front();
    const bool requantizes = !node.input(*scale).empty();
    if (requantizes) real.outputs = {fresh(output)};
    const auto fresh_name = [&](const std::string& base) { return fresh(base); };
    std::ranges::move(has_other_meaning ? over_flattened_axes(real, fresh_name) : std::vector{real},
                      std::back_inserter(graph_->nodes));
    if (!requantizes) return true;
    std::string zero_point = node.input(*scale + 1);
    if (zero_point.empty() && type_of(output) == DType::i8)
      zero_point = add_constant(output, Tensor::zeros(DType::i8, {}));
    emit_conversion("QuantizeLinear", real.outputs.front(), node.input(*scale), zero_point, 1, output);
    return true;
  }

  Graph* model_;
  NameMaker* names_;
  Graph* graph_;  // The model, or one of its bodies.
  TensorMap constants_;
  Types types_;
  std::map<std::string, std::string> widened_;
  bool round_half_ = true;
};

// Asking ONNX Runtime for types costs a load of the model, so it is done only where the rewriting depends on them.
bool needs_types(const Graph& graph) {
  const auto half_input = [](const ValueInfo& input) { return input.dtype == DType::f16; };
  const auto half_constant = [](const auto& entry) { return entry.second.dtype() == DType::f16; };
  const Topology topology(graph);
  const auto unknown_operand = [&](const Node& node) {
    if (node.op == "Cast") return node.get<int64_t>("to", 0) == static_cast<int64_t>(DType::f16);
    if (node.op == "QLinearAdd" || node.op == "QLinearMul") return node.input(7).empty();
    if (!integer_operands.contains(node.op)) return false;
    return std::ranges::any_of(integer_operands.at(node.op), [&](const auto& slots) {
      const Node* producer = topology.producer(node.input(slots.first));
      return producer != nullptr && producer->op != "DynamicQuantizeLinear";
    });
  };
  return std::ranges::any_of(graph.inputs, half_input) || std::ranges::any_of(graph.constants, half_constant) ||
         std::ranges::any_of(graph.nodes, unknown_operand);
}

}  // namespace

Graph exact_form(const Graph& graph) {
  Graph exact = graph;
  NameMaker names(graph);
  ExactRewriter(exact, names, exact, {}, needs_types(graph) ? Session(graph, all_tensors(graph)).tap_types() : Types())
      .rewrite();
  return exact;
}

bool quantizes_float16(const Graph& exact) {
  return std::ranges::any_of(exact.nodes, [](const Node& node) {
    return node.op == "QuantizeLinear" && !is_synthetic(node.name) && is_synthetic(node.input(0));
  });
}

bool is_synthetic(const std::string& name) { return name.find(synthetic_mark) != std::string::npos; }

std::string name_in_file(const std::string& name) { return name.substr(0, name.find(synthetic_mark)); }

}  // namespace layerscope
