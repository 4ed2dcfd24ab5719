#include <fmt/format.h>

#include <algorithm>

#include <utility>
#include "model/edits.h"
#include "model/variants.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr auto other = Variant::Kind::other_operator;

struct Activation {
  const char* op;
  const char* name = op;
  std::map<std::string, Attribute> attributes;
  int64_t least_opset = 0;
};

std::vector<Variant> other_activations(const Node& node) {
  const std::vector<Activation> activations = {
      {"Relu"},
      {"Sigmoid"},
      {"Tanh"},
      {"HardSigmoid", "HardSigmoid with a slope of 1/6", {{"alpha", 1.0F / 6}}},
      {"HardSigmoid", "HardSigmoid with a slope of 0.2"},
      {"LeakyRelu", "LeakyRelu with a slope of 0.01"},
      {"LeakyRelu", "LeakyRelu with a slope of 0.1", {{"alpha", 0.1F}}},
      {"Elu"},
      {"Selu"},
      {"Softplus"},
      {"Softsign"},
      {.op = "HardSwish", .least_opset = 14},
      {.op = "Mish", .least_opset = 18},
      {.op = "Gelu", .least_opset = 20}};
  std::vector<Variant> variants;
  for (const Activation& activation : activations) {
    if (activation.op == node.op) continue;
    variants.push_back({other,
                        fmt::format("computes {}", activation.name),
                        node.op,
                        [activation](Graph&, Node& edited, double) {
                          become_identity(edited);
                          edited.op = activation.op;
                          edited.attributes = activation.attributes;
                        },
                        {},
                        activation.least_opset});
  }
  variants.push_back({other, "computes Relu6", node.op, [](Graph& graph, Node& edited, double) {
                        NameMaker names(graph);
                        become_clamp(graph, names, edited, {0, 6});
                      }});
  variants.push_back({other, "computes SiLU, x * Sigmoid(x)", node.op, [](Graph& graph, Node& edited, double) {
                        become_identity(edited);
                        edited.op = "Sigmoid";
                        const Node gate = edited;
                        edited.outputs[0] = NameMaker(graph).fresh("gate");
                        append_step(graph, Step::multiply, edited.outputs[0], gate.input(0), gate.outputs[0]);
                      }});
  return variants;
}

// Within a group, operators take the same inputs and much the same attributes.
std::vector<Variant> siblings_of(const Node& node) {
  const std::vector<std::vector<std::string>> groups = {
      {"Add", "Sub", "Mul", "Div", "Max", "Min"},
      {"MaxPool", "AveragePool"},
      {"GlobalAveragePool", "GlobalMaxPool"},
      {"ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare"},
      {"Softmax", "LogSoftmax"},
      {"Floor", "Ceil", "Round"},
      {"Sin", "Cos"},
      {"Erf", "Tanh"},
      {"Sqrt", "Reciprocal", "Abs", "Neg"},
  };
  std::vector<Variant> variants;
  for (const std::vector<std::string>& group : groups) {
    for (const std::string& op : std::ranges::count(group, node.op) > 0 ? group : std::vector<std::string>()) {
      if (op == node.op) continue;
      variants.push_back({other, "computes " + op, node.op, [op](Graph&, Node& edited, double) {
                            edited.op = op;
                            for (const char* own : {"count_include_pad", "storage_order", "dilations"})
                              edited.attributes.erase(own);
                          }});
    }
  }
  return variants;
}

Variant with_constant(std::string does, size_t slot, std::function<Tensor()> make) {
  return {other, std::move(does), "", [slot, make = std::move(make)](Graph& graph, Node& edited, double) {
            NameMaker names(graph);
            set_input(graph, names, edited, slot, "constant", make());
          }};
}

Tensor times(const Tensor& tensor, double factor) {
  std::vector<double> values = to_doubles(tensor);
  for (double& value : values) value *= factor;
  return convert(Tensor::from(tensor.shape(), values), tensor.dtype());
}

Tensor with_kernels_flipped(const Tensor& weights) {
  std::vector<double> values = to_doubles(weights);
  const int64_t kernel = split_at(weights.shape(), 1).inner;
  for (auto first = values.begin(); first != values.end(); first += kernel) std::reverse(first, first + kernel);
  return convert(Tensor::from(weights.shape(), values), weights.dtype());
}

void add_operand_variants(const Node& node, const Graph& graph, std::vector<Variant>& variants) {
  if (const Tensor* bias = is(node, trait::takes_bias) ? graph.find_constant(node.input(2)) : nullptr) {
    variants.push_back(with_constant(fmt::format("leaves out the bias of the {}", node.op), 2,
                                     [bias = *bias] { return times(bias, 0); }));
    variants.push_back(with_constant(fmt::format("adds the bias of the {} twice", node.op), 2,
                                     [bias = *bias] { return times(bias, 2); }));
  }
  const Tensor* found = is(node, trait::plain_product) ? graph.find_constant(node.input(1)) : nullptr;
  if (found == nullptr || found->size() == 0) return;
  const Tensor weights = *found;
  const Shape& shape = weights.shape();
  if (shape.size() > 2 && is(node, trait::convolves) && split_at(shape, 1).inner > 1) {
    variants.push_back(with_constant(fmt::format("flips the kernels of the {}", node.op), 1,
                                     [=] { return with_kernels_flipped(weights); }));
  }
  if (shape.size() == 4 && shape[2] == shape[3] && shape[2] > 1) {
    variants.push_back(with_constant(fmt::format("swaps the rows and columns of the {}'s kernels", node.op), 1,
                                     [=] { return transpose(weights, {0, 1, 3, 2}); }));
  }
  if (shape.size() == 2) {
    variants.push_back(with_constant(fmt::format("reads the weights of the {} transposed", node.op), 1,
                                     [=] { return transpose(weights, {1, 0}).reshaped(weights.shape()); }));
  }
}

}  // namespace

std::vector<Variant> operator_variants(const Node& node, const NodeContext& context) {
  std::vector<Variant> variants;
  const size_t data = context.graph.find_constant(node.input(0)) != nullptr ? 1 : 0;
  if (node.outputs.size() != 1 || node.input(data).empty() || is(node, trait::view)) return variants;
  if (!is(node, trait::product | trait::joins)) {
    variants.push_back({is(node, trait::clamps) ? Variant::Kind::missing_clamp : other,
                        fmt::format("skips the {}", node.op), "",
                        [data](Graph&, Node& edited, double) { become_identity(edited, data); }});
    variants.push_back(
        {other, fmt::format("applies the {} twice", node.op), "", [data](Graph& graph, Node& edited, double) {
           Node again = edited;
           again.name = again.inputs[data] = edited.outputs[0] = NameMaker(graph).fresh("once");
           graph.nodes.push_back(again);
         }});
  }
  if (is(node, trait::activation)) std::ranges::move(other_activations(node), std::back_inserter(variants));
  std::ranges::move(siblings_of(node), std::back_inserter(variants));
  if (node.inputs.size() == 2 &&
      (is(node, trait::joins) ||
       (is(node, trait::pointwise) && !is(node, trait::adds | trait::multiplies | trait::activation)))) {
    variants.push_back({other, fmt::format("takes the operands of the {} in the other order", node.op), "",
                        [](Graph&, Node& edited, double) { std::ranges::reverse(edited.inputs); }});
  }
  if (node.op == "LayerNormalization") {
    variants.push_back(
        {other, "does not subtract the mean, as in an RMS norm", node.op, [](Graph& graph, Node& edited, double) {
           const Node whole = edited;
           edited.op = "SimplifiedLayerNormalization";
           edited.inputs.resize(2);
           if (whole.input(2).empty()) return;
           edited.outputs[0] = NameMaker(graph).fresh("unshifted");
           append_step(graph, Step::add, edited.outputs[0], whole.input(2), whole.outputs[0]);
         }});
  }
  if (is(node, trait::takes_bias) && data == 0) {
    variants.push_back({Variant::Kind::gain,
                        fmt::format("multiplies the input of the {} by", node.op),
                        "",
                        [](Graph& graph, Node& edited, double gain) {
                          NameMaker names(graph);
                          const std::string factor = names.fresh("gain");
                          graph.constants[factor] = Tensor::from({}, std::vector{static_cast<float>(gain)});
                          const std::string input = std::exchange(edited.inputs[0], names.fresh("scaled"));
                          append_step(graph, Step::multiply, input, factor, edited.inputs[0]);
                        },
                        {1}});
  }
  add_operand_variants(node, context.graph, variants);
  return variants;
}

}  // namespace layerscope
