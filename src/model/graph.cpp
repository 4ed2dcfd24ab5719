#include "model/graph.h"

#include <algorithm>

namespace layerscope {

const std::string& Node::input(size_t index) const {
  static const std::string omitted;
  return index < inputs.size() ? inputs[index] : omitted;
}

int64_t Graph::opset() const {
  const auto found = opsets.find("");
  return found == opsets.end() ? 0 : found->second;
}

const ValueInfo* Graph::find_input(const std::string& tensor) const {
  const auto found = std::ranges::find(inputs, tensor, &ValueInfo::name);
  return found == inputs.end() ? nullptr : &*found;
}

bool Graph::is_output(const std::string& tensor) const {
  return std::ranges::find(outputs, tensor, &ValueInfo::name) != outputs.end();
}

const Tensor* Graph::find_constant(const std::string& tensor) const {
  const auto found = constants.find(tensor);
  return found == constants.end() ? nullptr : &found->second;
}

}  // namespace layerscope
