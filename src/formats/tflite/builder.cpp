#include "formats/tflite/builder.h"

#include <numeric>

#include "base/error.h"
#include "tensor/convert.h"

namespace layerscope::tflite {

std::string Builder::set_constant(const std::string& name, const Tensor& real,
                                  const std::optional<Encoding>& encoding) {
  network.graph.constants[name] = real;
  // ONNX has no 64-bit codes, which are the biases of 16x8 models.
  if (encoding && bit_width(encoding->dtype) <= 32) constant_encodings_[name] = *encoding;
  return name;
}

std::optional<Encoding> Builder::encoding_of_constant(const std::string& name) const {
  const auto found = constant_encodings_.find(name);
  return found == constant_encodings_.end() ? std::nullopt : std::optional(found->second);
}

void Builder::add(Node node) {
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    if (const auto encoding = encoding_of_constant(node.inputs[slot])) network.weights[{node.name, slot}] = *encoding;
  }
  network.graph.nodes.push_back(std::move(node));
}

std::string Builder::rearranged(const std::string& original, const std::string& name, const Tensor& real,
                                const std::optional<Encoding>& encoding) {
  originals_[name] = originals_.contains(original) ? originals_.at(original) : original;
  return set_constant(name, real, encoding);
}

std::string Builder::derive(const std::string& tensor, const std::string& name, Node node) {
  node.name = fresh(name + "/" + node.op);
  node.inputs.insert(node.inputs.begin(), tensor);
  node.outputs = {name};
  add(std::move(node));
  if (network.tensors.contains(tensor)) {
    network.tensors[name] = (network.read_back.contains(tensor) ? network.read_back : network.tensors).at(tensor);
  }
  return name;
}

std::string Builder::transposed(const std::string& tensor, const Permutation& order, const std::string& label) {
  std::string& name = transposes_[{tensor, order}];
  if (!name.empty()) return name;
  name = fresh(tensor + "/" + label);
  const Tensor* constant = find_constant(tensor);
  if (constant == nullptr) return derive(tensor, name, {.op = "Transpose", .attributes = {{"perm", order}}});
  if (constant->shape().size() != order.size()) {
    fail("'{}' has the shape {}, expected {} axes", tensor, to_string(constant->shape()), order.size());
  }
  std::optional<Encoding> encoding = encoding_of_constant(tensor);
  if (encoding && encoding->scale.size() > 1) encoding->axis = inverse(order).at(encoding->axis);
  return rearranged(tensor, name, transpose(*constant, order), encoding);
}

std::string Builder::with_leading_axes(const std::string& tensor, int64_t count) {
  if (count <= 0) return tensor;
  const std::string name = fresh(tensor + "/broadcast");
  if (const Tensor* constant = find_constant(tensor)) {
    Shape shape = constant->shape();
    shape.insert(shape.begin(), count, 1);
    std::optional<Encoding> encoding = encoding_of_constant(tensor);
    if (encoding && encoding->scale.size() > 1) encoding->axis += count;
    return rearranged(tensor, name, constant->reshaped(shape), encoding);
  }
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return derive(tensor, name,
                {.op = "Unsqueeze", .inputs = {set_constant(fresh(name + "/axes"), Tensor::from({count}, axes))}});
}

std::string Builder::arranged(const Value& value, Layout layout) {
  if (value.layout == layout) return value.name;
  if (layout == Layout::as_in_file) return transposed(value.name, inverse(to_channels_first), "nhwc");
  if (value.shape.size() < 4 && without_ones(value.shape).empty()) return value.name;
  return transposed(with_leading_axes(value.name, 4 - std::ssize(value.shape)), to_channels_first, "nchw");
}

Network Builder::finish() && {
  Graph& graph = network.graph;
  prune_keeping_inputs(graph);
  std::unordered_map<std::string, std::string> renamed;
  for (const auto& [name, original] : originals_) {
    if (!graph.constants.contains(name) || graph.constants.contains(original)) continue;
    graph.constants[original] = graph.constants.extract(name).mapped();
    renamed[name] = original;
  }
  for (Node& node : graph.nodes) rename_reads(node, renamed);
  for (ValueInfo& input : graph.inputs) {
    if (transposes_.contains({input.name, to_channels_first})) input.dim_names = {"", "", "", "channels"};
  }
  const Topology topology(graph);
  const auto is_gone = [&](const auto& entry) {
    return topology.producer(entry.first) == nullptr && graph.find_input(entry.first) == nullptr;
  };
  std::erase_if(network.tensors, is_gone);
  std::erase_if(network.read_back, is_gone);
  return std::move(network);
}

}  // namespace layerscope::tflite
