#include <onnx/shape_inference/implementation.h>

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

}  // namespace layerscope
