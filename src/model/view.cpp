#include "model/view.h"

#include <algorithm>

namespace layerscope {

ModelView::ModelView(const Graph& graph, const ValueInfos& values)
    : graph_(&graph), values_(&values), topology_(graph) {
  for (const Node& node : graph.nodes) {
    if (is(node, trait::reads_shape) || (!is(node, trait::random) && data_inputs(node).empty())) {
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
