// Moving a model to a later opset.

#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/onnx/onnx_file.h"
#include "formats/onnx/proto.h"
#include "model/edits.h"
#include "model/topology.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr int64_t opset_with_resize = 10;  // Upsample, before it, could only enlarge.
constexpr int64_t opset_with_resize_modes = 11;
constexpr int64_t opset_with_single_axes = 13;

struct OpsetMove {
  int64_t from = 0;
  int64_t to = 0;
  bool passes(int64_t opset) const { return from < opset && opset <= to; }
};

// The old "nearest" rounds down along axes that grow, and up along those that shrink.
std::string nearest_mode(const Node& resize, const Graph& graph) {
  const Tensor* scales = graph.find_constant(resize.input(2));
  for (const Node& node : graph.nodes) {
    if (node.outputs.front() == resize.input(2)) scales = value_of_constant(&node);
  }
  const std::vector<double> factors = scales != nullptr ? to_doubles(*scales) : std::vector<double>();
  const bool grows = std::ranges::any_of(factors, [](double factor) { return factor > 1; });
  const bool shrinks = std::ranges::any_of(factors, [](double factor) { return factor < 1; });
  if (scales == nullptr || (grows && shrinks)) {
    fail("{}: the rounding of its Resize '{}' has no equal in later opsets", graph.origin, resize.label());
  }
  return shrinks ? "ceil" : "floor";
}

// ONNX's converter leaves these operators to the new defaults, which compute something else.
void restore_meanings(Graph& graph, const OpsetMove& move, NameMaker& names) {
  std::vector<Node> nodes;
  for (Node node : graph.nodes) {
    for (auto& [key, attribute] : node.attributes) {
      auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body == nullptr) continue;
      auto copy = std::make_shared<Graph>(**body);
      restore_meanings(*copy, move, names);
      *body = std::move(copy);
    }
    if (node.op == "Resize" && node.domain.empty() && move.passes(opset_with_resize_modes)) {
      node.attributes["coordinate_transformation_mode"] = std::string("asymmetric");
      if (node.get<std::string>("mode", "nearest") == "nearest")
        node.attributes["nearest_mode"] = move.from < opset_with_resize ? "floor" : nearest_mode(node, graph);
    }
    if (node.op == "Hardmax" && move.passes(opset_with_single_axes) && node.get<int64_t>("axis", 1) != -1) {
      const auto fresh_name = [&](const std::string& wanted) { return names.fresh(wanted); };
      std::ranges::move(over_flattened_axes(std::move(node), fresh_name), std::back_inserter(nodes));
    } else {
      nodes.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

std::vector<Node> over_flattened_axes(Node node, const std::function<std::string(const std::string&)>& fresh_name) {
  const auto step = [&](const std::string& op, std::vector<std::string> inputs) {
    return Node{fresh_name(node.name + "_" + op), op, std::move(inputs), {fresh_name(node.outputs.front() + "_" + op)}};
  };
  const Node shape = step("Shape", node.inputs);
  Node flatten = step("Flatten", node.inputs);
  flatten.attributes["axis"] = node.get<int64_t>("axis", 1);
  Node reshape = step("Reshape", {fresh_name(node.outputs.front() + "_rows"), shape.outputs.front()});
  reshape.outputs = std::exchange(node.outputs, {reshape.inputs.front()});
  node.inputs = flatten.outputs;
  node.attributes["axis"] = int64_t{1};
  return {shape, flatten, node, reshape};
}

Graph convert_opset(const Graph& graph, int64_t opset) {
  if (graph.opset() >= opset) return graph;
  onnx::ModelProto proto;
  TensorMap left_out;
  graph_to_proto(graph, proto, leave_out_weights(left_out));
  try {
    onnx::shape_inference::InferShapes(proto);
    proto = onnx::version_conversion::ConvertVersion(proto, static_cast<int>(opset));
  } catch (const std::exception& error) {
    fail("{}: cannot convert it from opset {} to {}: {}", graph.origin, graph.opset(), opset, error.what());
  }
  ExternalWeights weights(std::move(left_out));
  Graph converted = graph_from_proto(proto, graph.origin, weights);
  converted.functions = graph.functions;
  converted.metadata = graph.metadata;
  converted.description = graph.description;
  converted.sha256 = graph.sha256;
  converted.weight_files = graph.weight_files;
  converted.notes = graph.notes;
  converted.branching = graph.branching;
  converted.inexact_attributes = graph.inexact_attributes;
  std::map<std::string, std::optional<std::string>> spellings;
  for (const Node& node : graph.nodes) spellings[node.name] = node.name_in_file;
  for (Node& node : converted.nodes) {
    if (spellings.contains(node.name)) node.name_in_file = spellings.at(node.name);
  }
  NameMaker names(converted);
  restore_meanings(converted, {graph.opset(), opset}, names);
  return converted;
}

}  // namespace layerscope
