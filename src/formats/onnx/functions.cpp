// A model's own functions.

#include <onnx/onnx_pb.h>
// inliner.h needs onnx_pb.h first.
#include <onnx/inliner/inliner.h>

#include <tuple>

#include "base/error.h"
#include "base/limits.h"
#include "formats/onnx/proto.h"

namespace layerscope {
namespace {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using FunctionsByName = std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*>;

// Walks the calls as inlining would, since a small file can call without end.
void check_expansion(const NodeProtos& nodes, const FunctionsByName& functions, int depth, size_t& count) {
  if (depth > limits::nesting_depth) fail("they nest deeper than the limit of {} levels", limits::nesting_depth);
  for (const onnx::NodeProto& node : nodes) {
    if (++count > limits::inlined_nodes) fail("they make more than the limit of {} nodes", limits::inlined_nodes);
    const auto called = functions.find({node.domain(), node.op_type(), node.overload()});
    if (called != functions.end()) check_expansion(called->second->node(), functions, depth + 1, count);
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) check_expansion(attribute.g().node(), functions, depth + 1, count);
    }
  }
}

}  // namespace

size_t inline_functions(onnx::ModelProto& proto, const std::string& origin) {
  const int before = proto.functions_size();
  if (before == 0) return 0;
  FunctionsByName functions;
  for (const auto& function : proto.functions())
    functions[{function.domain(), function.name(), function.overload()}] = &function;
  try {
    size_t count = 0;
    check_expansion(proto.graph().node(), functions, 0, count);
    // A function of another opset than the model's stays a function.
    onnx::inliner::InlineLocalFunctions(proto);
  } catch (const std::runtime_error& error) {
    fail("{}: cannot expand its functions: {}", origin, error.what());
  }
  return before - proto.functions_size();
}

}  // namespace layerscope
