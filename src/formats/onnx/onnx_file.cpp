#include "formats/onnx/onnx_file.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/hash.h"
#include "formats/onnx/proto.h"
#include "model/topology.h"

namespace layerscope {
namespace {

constexpr int64_t oldest_runnable_opset = 7;
// Shape inference reads small constants, so they stay inline.
constexpr size_t inline_bytes = 4096;
// Protobuf stops at 2 GiB; the rest is room for the graph itself.
constexpr size_t most_inline_weights = size_t{1900} << 20;

void check_references(const Graph& graph) {
  NameSet known(graph.other_constant_names.begin(), graph.other_constant_names.end());
  for (const ValueInfo& input : graph.inputs) known.insert(input.name);
  const auto exists = [&](const std::string& name) { return known.contains(name) || graph.constants.contains(name); };
  for (const Node& node : graph.nodes) {
    for (const std::string& name : tensors_read(node)) {
      if (!exists(name)) fail("{}: node '{}' reads '{}', which nothing makes", graph.origin, node.name, name);
    }
    for (const std::string& name : node.outputs) {
      if (!name.empty() && exists(name)) fail("{}: the tensor '{}' is defined twice", graph.origin, name);
      known.insert(name);
    }
  }
  for (const ValueInfo& output : graph.outputs) {
    if (!exists(output.name)) fail("{}: nothing makes the output '{}'", graph.origin, output.name);
  }
}

Graph read_model(std::string_view bytes, const std::string& origin, ExternalWeights external) {
  if (bytes.empty()) fail("{}: found an empty file, expected an ONNX model", origin);
  if (bytes.starts_with("version https://git-lfs")) {
    fail("{}: found a Git LFS pointer, expected an ONNX model; fetch it with `git lfs pull`", origin);
  }
  onnx::ModelProto proto;
  const bool parsed = std::cmp_less(bytes.size(), std::numeric_limits<int>::max()) && proto.ParseFromString(bytes);
  if (!parsed || !proto.has_graph() || proto.opset_import().empty() || proto.graph().output().empty()) {
    fail("{}: found {} bytes that are truncated, damaged or of another format, expected a whole ONNX model", origin,
         bytes.size());
  }
  Graph graph = graph_from_proto(proto, origin, external);
  check_references(graph);
  if (const int64_t opset = graph.opset(); opset > 0 && opset < oldest_runnable_opset) {
    graph = convert_opset(graph, oldest_runnable_opset);
    graph.notes.fact("{}: converted in memory from opset {} to 7, the oldest that ONNX Runtime runs", origin, opset);
  }
  graph.sha256 = sha256({bytes});
  return graph;
}

}  // namespace

Graph load_onnx(const Path& path) {
  const MappedFile file(path);
  return read_model(file.bytes(), path.string(), ExternalWeights(std::filesystem::absolute(path).parent_path(), path));
}

Graph parse_onnx(std::string_view bytes, const std::string& origin, const Path& folder) {
  return read_model(bytes, origin, ExternalWeights(folder));
}

bool looks_like_onnx(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  // A model opens with its IR version (field 1), and goes on with a string, its model version or its graph.
  const std::string head = read_head(path, 3);
  return head.size() == 3 && head[0] == '\x08' && head[1] > 0 && head[1] < 32 &&
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(head[2]) != std::string_view::npos;
}

void save_onnx(const Graph& graph, const Path& path, FileTransaction& transaction) {
  size_t total = 0;
  for (const auto& [name, tensor] : graph.constants) total += tensor.bytes().size();
  const std::string location = path.filename().string() + ".data";
  const std::string padding(inline_bytes, '\0');
  std::vector<std::string_view> parts;
  size_t offset = 0;
  const auto sink = [&](const std::string&, const Tensor& tensor) -> std::optional<ExternalPlace> {
    if (total < most_inline_weights || tensor.bytes().size() <= inline_bytes) return std::nullopt;
    const size_t gap = -tensor.bytes().size() % padding.size();  // Page-aligned weights can be mapped.
    parts.push_back(tensor.bytes());
    parts.push_back(std::string_view(padding).substr(0, gap));
    return ExternalPlace{location, std::exchange(offset, offset + tensor.bytes().size() + gap)};
  };
  // ONNX's checker wants a type on every output.
  Graph typed = graph;
  const auto is_untyped = [](const ValueInfo& value) { return value.dtype == DType::undefined && !value.other_type; };
  if (std::ranges::any_of(graph.outputs, is_untyped)) {
    const ValueInfos values = infer_values(graph);
    for (ValueInfo& output : typed.outputs) {
      if (is_untyped(output) && values.contains(output.name)) output = values.at(output.name);
    }
  }
  onnx::ModelProto proto;
  graph_to_proto(typed, proto, sink);
  if (!parts.empty()) transaction.write_parts(path.parent_path() / location, parts);
  transaction.write(path, proto.SerializeAsString());
}

void save_onnx(const Graph& graph, const Path& path) {
  FileTransaction transaction;
  save_onnx(graph, path, transaction);
  transaction.commit();
}

WeightSink leave_out_weights(TensorMap& left_out) {
  return [&left_out](const std::string& name, const Tensor& tensor) -> std::optional<ExternalPlace> {
    if (tensor.bytes().size() <= inline_bytes) return std::nullopt;
    left_out[name] = tensor;
    return ExternalPlace{"in-memory"};
  };
}

std::string serialize_without_weights(const Graph& graph, TensorMap& left_out) {
  onnx::ModelProto proto;
  graph_to_proto(graph, proto, leave_out_weights(left_out));
  return proto.SerializeAsString();
}

}  // namespace layerscope
