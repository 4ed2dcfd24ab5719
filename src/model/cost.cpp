#include "model/cost.h"

#include <algorithm>
#include "model/operators.h"

namespace layerscope {
namespace {

const Shape* fixed_shape(const ValueInfos& values, const std::string& name) {
  const auto found = values.find(name);
  if (found == values.end() || !found->second.shape || !is_fixed(*found->second.shape)) return nullptr;
  return &*found->second.shape;
}

int64_t elements_of(const ValueInfos& values, const std::string& name) {
  const Shape* shape = fixed_shape(values, name);
  return shape == nullptr ? 0 : element_count(*shape);
}

// The size along `axis`, counted from the end if negative; 0 if unknown.
int64_t size_along(const ValueInfos& values, const std::string& name, int64_t axis) {
  const Shape* shape = fixed_shape(values, name);
  if (shape == nullptr || axis >= std::ssize(*shape) || -axis > std::ssize(*shape)) return 0;
  return (*shape)[axis < 0 ? axis + std::ssize(*shape) : axis];
}

int64_t count_macs(const Node& node, const ValueInfos& values) {
  const std::string& op = node.op;
  const int64_t outputs = elements_of(values, node.outputs.front());
  // Of a weight, the elements for each entry of its first axis.
  const auto per_row = [&](const std::string& weight) {
    return elements_of(values, weight) / std::max<int64_t>(size_along(values, weight, 0), 1);
  };
  if (op == "Conv" || op == "ConvInteger" || op == "FusedConv") return outputs * per_row(node.input(1));
  if (op == "QLinearConv") return outputs * per_row(node.input(3));
  if (op == "ConvTranspose") return elements_of(values, node.input(0)) * per_row(node.input(1));
  if (is(node, trait::multiplies_matrices)) {
    return outputs * size_along(values, node.input(0), node.get<int64_t>("transA", 0) != 0 ? -2 : -1);
  }
  if (is(node, trait::recurrent)) {
    const int64_t steps = size_along(values, node.input(0), 0) * size_along(values, node.input(0), 1);
    return steps * (elements_of(values, node.input(1)) + elements_of(values, node.input(2)));
  }
  return 0;
}

}  // namespace

NodeCost node_cost(const Node& node, const Topology& topology, const ValueInfos& values) {
  NodeCost cost{.macs = count_macs(node, values)};
  cost.macs_unknown = cost.macs == 0 && (is(node, trait::product | trait::recurrent) || nested_node_count(node) > 0);
  for (const std::string& name : node.inputs) {
    if (!topology.is_constant(name)) {
      cost.input_elements += elements_of(values, name);
    } else if (values.contains(name) && values.at(name).dtype != DType::i64) {  // int64 constants are shapes and axes.
      cost.parameters += elements_of(values, name);
    }
  }
  for (const std::string& name : node.outputs) cost.output_elements += elements_of(values, name);
  if (is(node, trait::product) && cost.macs > 0) {
    const bool convolves = is(node, trait::convolves);
    Geometry& geometry = cost.geometry.emplace();
    geometry.channels = std::max<int64_t>(1, size_along(values, node.outputs.front(), convolves ? 1 : -1));
    geometry.depth = std::max<int64_t>(1, cost.macs / std::max<int64_t>(1, cost.output_elements));
    for (const int64_t stride : node.get<std::vector<int64_t>>("strides", {}))
      geometry.stride_area *= node.op == "ConvTranspose" ? 1 : stride;
    const int64_t groups = node.get<int64_t>("group", 1);
    geometry.depthwise = groups > 1 && groups == size_along(values, node.input(0), 1);
  }
  return cost;
}

}  // namespace layerscope
