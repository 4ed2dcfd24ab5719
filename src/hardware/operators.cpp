#include "hardware/operators.h"

#include <algorithm>

#include "tensor/convert.h"

namespace layerscope {

bool is_view(const std::string& op) {
  static const NameSet views = {"Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"};
  return views.contains(op);
}

bool only_moves_data(const Node& node, const Graph& graph) {
  static const NameSet movers = {"DepthToSpace", "Expand",    "Gather",   "GatherElements", "GlobalMaxPool",
                                 "MaxPool",      "ReduceMax", "Slice",    "Split",          "SpaceToDepth",
                                 "ReduceMin",    "Tile",      "Transpose"};
  if (node.op == "Resize" || node.op == "Upsample") return node.get<std::string>("mode", "nearest") == "nearest";
  if (node.op == "Pad") {
    if (node.input(2).empty()) return node.get("value", 0.0F) == 0;
    const Tensor* value = graph.find_constant(node.input(2));
    return value != nullptr && std::ranges::all_of(to_doubles(*value), [](double v) { return v == 0; });
  }
  return is_view(node.op) || movers.contains(node.op);
}

bool is_pointwise(const std::string& op) {
  static const NameSet pointwise = {"Abs",  "Add",         "Clip",      "Div",       "Elu",     "Erf",     "Exp",
                                    "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Log",     "Max",     "Min",
                                    "Mish", "Mul",         "Neg",       "Pow",       "PRelu",   "Relu",    "Sqrt",
                                    "Sub",  "Reciprocal",  "Swish",     "Tanh",      "Sigmoid", "Softplus"};
  return pointwise.contains(op);
}

bool has_weights(const std::string& op) {
  return op == "Conv" || op == "ConvTranspose" || op == "Gemm" || op == "MatMul";
}

ModelView::ModelView(const Graph& graph, const ValueInfos& values)
    : graph_(&graph), values_(&values), topology_(graph) {
  for (const Node& node : graph.nodes) {
    const bool reads_a_shape = node.op == "Shape" || node.op == "Size";
    if (reads_a_shape || (!node.op.starts_with("Random") && data_inputs(node).empty())) {
      from_shapes_.insert(node.outputs.begin(), node.outputs.end());
    }
  }
}

bool ModelView::is_static(const std::string& tensor) const {
  return tensor.empty() || topology_.is_constant(tensor) || from_shapes_.contains(tensor);
}

bool ModelView::is_static(const Node& node) const {
  return std::ranges::all_of(node.outputs, [&](const std::string& output) { return is_static(output); });
}

std::vector<std::string> ModelView::data_inputs(const Node& node) const {
  std::vector<std::string> inputs;
  for (const std::string& tensor : tensors_read(node)) {
    if (!is_static(tensor) && std::ranges::find(inputs, tensor) == inputs.end()) inputs.push_back(tensor);
  }
  return inputs;
}

DType ModelView::dtype(const std::string& tensor) const {
  const auto found = values_->find(tensor);
  return found == values_->end() ? DType::undefined : found->second.dtype;
}

Shape ModelView::shape(const std::string& tensor) const {
  const auto found = values_->find(tensor);
  return found == values_->end() ? Shape{} : found->second.shape.value_or(Shape{});
}

int64_t ModelView::elements(const std::string& tensor) const {
  const Shape sizes = shape(tensor);
  return values_->contains(tensor) && is_fixed(sizes) ? element_count(sizes) : 0;
}

}  // namespace layerscope
