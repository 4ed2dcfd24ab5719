#include "model/operators.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "model/topology.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

struct OperatorFamily {
  Traits traits = 0;
  std::vector<std::string_view> names;
  std::string_view kind;  // What they are a form of, if not just themselves.
};

std::vector<OperatorFamily> operator_table() {
  using namespace trait;
  constexpr Traits convolution = convolves | channels_first;
  constexpr Traits matrices = multiplies_matrices | channels_last;
  constexpr Traits pool = pools | channels_first;
  return {
      {passes, {"Identity", "Dropout"}},
      {reshapes, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}},
      {transposes, {"Transpose"}},
      {picks, {"DepthToSpace", "SpaceToDepth", "Expand", "Tile", "Split", "ReduceMax", "ReduceMin"}},
      {picks | reads_part, {"Slice", "GatherElements", "GatherND"}},
      {picks | reads_part | looks_up, {"Gather"}},
      {reads_part | holds_codes, {"GatherBlockQuantized"}, "Gather"},
      {joins, {"Concat"}},
      {pads, {"Pad"}},
      {resamples | homogeneous, {"Resize", "Upsample"}, "Resize"},
      {pool | picks | homogeneous, {"MaxPool", "GlobalMaxPool"}, "MaxPool"},
      {pool | homogeneous, {"AveragePool", "GlobalAveragePool"}, "AveragePool"},
      {pool, {"LpPool", "GlobalLpPool"}},
      {averages, {"ReduceMean"}},

      {pointwise | divides, {"Div"}},
      {pointwise, {"Abs", "Erf", "Exp", "Log", "Max", "Min", "Neg", "Pow", "Reciprocal", "Sqrt"}},
      {pointwise | activation | clamps | homogeneous, {"Relu"}, "Relu"},
      {pointwise | activation | clamps, {"Clip"}, "Relu"},
      {pointwise | activation | cheap_activation | homogeneous, {"LeakyRelu", "PRelu"}},
      {pointwise | activation | cheap_activation, {"HardSwish"}},
      {pointwise | activation, {"Elu", "Selu", "Celu", "Sigmoid", "HardSigmoid", "Swish", "Mish", "Gelu", "FastGelu"}},
      {pointwise | activation, {"Softplus", "Softsign", "Tanh"}},
      {pointwise | arithmetic | adds, {"Add"}},
      {adds, {"Sum"}, "Add"},
      {pointwise | arithmetic, {"Sub"}},
      {pointwise | arithmetic | multiplies, {"Mul"}},
      {scales_channels | channels_first, {"BatchNormalization"}},
      {channels_first, {"InstanceNormalization", "GroupNormalization"}},
      {channels_last | takes_bias | normalizes, {"LayerNormalization"}},
      {softmax, {"Softmax"}},
      {chooses, {"Where"}},
      {channels_last, {"SimplifiedLayerNormalization", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"}},

      {convolution | plain_product | takes_bias, {"Conv"}},
      {convolution | plain_product | takes_bias | spreads, {"ConvTranspose"}},
      {convolution | takes_bias | takes_residual, {"FusedConv"}, "Conv"},
      {convolution | holds_codes | sums_integers, {"ConvInteger"}, "Conv"},
      {convolution | holds_codes, {"QLinearConv"}},
      {matrices | plain_product, {"MatMul"}},
      {matrices | plain_product | takes_bias, {"Gemm"}, "MatMul"},
      {matrices | takes_bias, {"FusedGemm"}, "MatMul"},
      {matrices, {"FusedMatMul"}, "MatMul"},
      {matrices | holds_codes, {"MatMulNBits", "MatMulIntegerToFloat"}, "MatMul"},
      {matrices | holds_codes | sums_integers, {"MatMulInteger"}, "MatMul"},
      {matrices | holds_codes | encodes_dynamically, {"DynamicQuantizeMatMul"}, "MatMul"},
      {matrices | holds_codes, {"QLinearMatMul", "QGemm"}},
      {recurrent | channels_last, {"LSTM", "GRU", "RNN"}},
      {holds_codes | encodes_dynamically, {"DynamicQuantizeLSTM"}, "LSTM"},
      {holds_codes, {"QAttention"}, "Attention"},
      {holds_codes, {"QLinearAdd", "QLinearMul", "QLinearConcat", "QLinearWhere", "QLinearSoftmax"}},
      {holds_codes, {"QLinearSigmoid", "QLinearLeakyRelu"}},
      {holds_codes | pool, {"QLinearAveragePool", "QLinearGlobalAveragePool"}},

      {encodes, {"QuantizeLinear"}},
      {decodes, {"DequantizeLinear"}},
      {encodes_dynamically, {"DynamicQuantizeLinear"}},
      {casts, {"Cast", "CastLike"}},
      {rounds_to_whole, {"Round"}},

      {reads_shape, {"Shape", "Size"}},
      {trait::random, {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}},
      {trait::random, {"Bernoulli", "Multinomial"}},
      {selects, {"NonMaxSuppression", "NonZero", "Compress", "Unique"}},
      {ranks, {"TopK", "ArgMax", "ArgMin"}},
  };
}

const OperatorFamily& family_of(std::string_view op) {
  static const std::vector<OperatorFamily> table = operator_table();
  static const OperatorFamily unknown;
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const OperatorFamily*> index;
    for (const OperatorFamily& family : table) {
      for (const std::string_view name : family.names) index[name] = &family;
    }
    return index;
  }();
  const auto found = by_name.find(op);
  return found == by_name.end() ? unknown : *found->second;
}

}  // namespace

bool is(std::string_view op, Traits any) { return (family_of(op).traits & any) != 0; }

Constants constants_of(const Graph& graph) {
  return [&graph](const std::string& name) { return graph.find_constant(name); };
}

std::string kind_of(const Node& node, bool second_input_is_constant) {
  if (node.op == "Div" && second_input_is_constant) return "Mul";
  if (node.op == "Sub" && second_input_is_constant) return "Add";
  const std::string_view kind = family_of(node.op).kind;
  return kind.empty() ? node.op : std::string(kind);
}

bool only_moves_data(const Node& node, const Graph& graph) {
  if (is(node, trait::resamples)) return node.get<std::string>("mode", "nearest") == "nearest";
  if (!is(node, trait::pads)) return is(node, trait::rearranges | trait::picks);
  if (node.input(2).empty()) return node.get("value", 0.0F) == 0;
  const Tensor* value = graph.find_constant(node.input(2));
  return value != nullptr && std::ranges::all_of(to_doubles(*value), [](double v) { return v == 0; });
}

bool moves_codes(const Node& node) {
  return is(node, trait::rearranges | trait::picks | trait::joins | trait::pads | trait::resamples);
}

bool is_random(const Node& node, const Graph& graph) {
  if (node.op == "Dropout" && !node.input(2).empty()) {
    const Tensor* training = graph.find_constant(node.input(2));
    return training == nullptr || training->bytes().find_first_not_of('\0') != std::string_view::npos;
  }
  return is(node, trait::random) || std::ranges::any_of(bodies_of(node), [](const Graph* body) {
           return std::ranges::any_of(body->nodes, [&](const Node& inner) { return is_random(inner, *body); });
         });
}

bool casts_to(const Node& node, DType dtype) {
  return node.op == "Cast" && node.get<int64_t>("to", 0) == static_cast<int64_t>(dtype);
}

bool squares(const Node& node) { return node.op == "Pow" || (node.op == "Mul" && node.input(0) == node.input(1)); }

int64_t ranked_axis(const Node& node) { return node.get<int64_t>("axis", node.op == "TopK" ? -1 : 0); }

std::vector<size_t> stored_operands(const Node& node) {
  if (is(node, trait::recurrent)) return {1, 2};
  if (is(node, trait::looks_up | trait::plain_product)) return {0};
  std::vector<size_t> slots(is(node, trait::arithmetic | trait::joins) ? node.inputs.size() : 0);
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}

std::optional<Bounds> clamp_bounds(const Node* node, const Constants& constants) {
  constexpr float unbounded = std::numeric_limits<float>::infinity();
  if (!is(node, trait::clamps)) return std::nullopt;
  if (node->op == "Relu") return Bounds{0, unbounded};
  const auto bound = [&](size_t slot, const char* attribute, float fallback) -> double {
    const Tensor* given = constants(node->input(slot));
    return given != nullptr && given->size() == 1 ? to_doubles(*given).front() : node->get(attribute, fallback);
  };
  return Bounds{bound(1, "min", -unbounded), bound(2, "max", unbounded)};
}

std::optional<Bounds> result_bounds(const Node* node, const Constants& constants) {
  if (node == nullptr) return std::nullopt;
  if (is(node, trait::softmax) || node->op == "Sigmoid" || node->op == "HardSigmoid") return Bounds{0, 1};
  if (node->op == "Tanh" || node->op == "Erf" || node->op == "Softsign") return Bounds{-1, 1};
  return clamp_bounds(node, constants);
}

std::optional<Bounds> telling_bounds(const Node* node, const Constants& constants) {
  if (node == nullptr) return std::nullopt;
  // Within 5e-5 of the function's limits.
  if (node->op == "Sigmoid") return Bounds{-10, 10};
  if (node->op == "Tanh") return Bounds{-5.3, 5.3};
  const double slope = node->get("alpha", 0.2F);
  if (node->op != "HardSigmoid" || slope <= 0) return clamp_bounds(node, constants);
  return Bounds{-node->get("beta", 0.5F) / slope, (1 - node->get("beta", 0.5F)) / slope};
}

}  // namespace layerscope
