#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include "base/error.h"
#include "formats/onnx/onnx_file.h"
#include "formats/onnx/proto.h"

namespace layerscope {

ValueInfos infer_values(const Graph& graph) {
  onnx::ModelProto proto;
  TensorMap left_out;
  graph_to_proto(graph, proto, leave_out_weights(left_out));
  try {
    onnx::shape_inference::InferShapes(proto, onnx::OpSchemaRegistry::Instance(),
                                       onnx::ShapeInferenceOptions(false, 0, true));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): what was inferred so far still holds.
  }
  ValueInfos values;
  for (const auto* list : {&proto.graph().value_info(), &proto.graph().output(), &proto.graph().input()}) {
    for (const onnx::ValueInfoProto& value : *list) {
      if (value.has_type()) values[value.name()] = value_from_proto(value);
    }
  }
  for (const auto& [name, tensor] : graph.constants) values[name] = {name, tensor.dtype(), tensor.shape()};
  return values;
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
  std::map<std::string, std::optional<std::string>> spellings;
  for (const Node& node : graph.nodes) spellings[node.name] = node.name_in_file;
  for (Node& node : converted.nodes) {
    if (spellings.contains(node.name)) node.name_in_file = spellings.at(node.name);
  }
  return converted;
}

}  // namespace layerscope
