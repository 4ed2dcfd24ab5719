#include "formats/onnx/onnx_file.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/onnx/proto.h"
#include "model/topology.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr int64_t oldest_runnable_opset = 7;
// Shape inference reads small constants, so they stay inline.
constexpr size_t inline_bytes = 4096;
// Protobuf stops at 2 GiB; the rest is room for the graph itself.
constexpr size_t most_inline_weights = size_t{1900} << 20;

// A model opens with its IR version (field 1), and goes on with a string, its model version or its graph.
bool starts_like_onnx(std::string_view head) {
  return head.size() >= 3 && head[0] == '\x08' && head[1] > 0 && head[1] < 32 &&
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(head[2]) != std::string_view::npos;
}

Path weights_path(const Path& model) { return model.string() + ".data"; }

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
  if (bytes.size() > limits::protobuf_bytes && starts_like_onnx(bytes)) {
    fail("{}: larger than protobuf's limit of 2 GB; save the model with its weights as external data", origin);
  }
  onnx::ModelProto proto;
  const bool parsed = bytes.size() <= limits::protobuf_bytes && proto.ParseFromString(bytes);
  if (!parsed || !proto.has_graph() || proto.opset_import().empty() || proto.graph().output().empty()) {
    if (!starts_like_onnx(bytes) && extension_of(origin) != ".onnx") {
      fail("{}: found an unknown kind of file, expected an ONNX model or one of the vendors' files that the docs list",
           origin);
    }
    fail("{}: found {} bytes that are truncated, damaged or of another format, expected a whole ONNX model", origin,
         bytes.size());
  }
  const size_t inlined = inline_functions(proto, origin);
  Graph graph = graph_from_proto(proto, origin, external);
  if (inlined > 0)
    graph.notes.fact("{}: the calls of {} were replaced by their bodies, in memory", origin,
                     count_of(inlined, "function"));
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
  return std::filesystem::is_regular_file(path, ignored) && starts_like_onnx(read_head(path, 3));
}

void require_replaceable(const Path& file, const Graph& reference) {
  std::error_code ignored;
  std::vector<std::string> inputs = reference.weight_files;
  inputs.push_back(reference.origin);
  for (const std::string& input : inputs) {
    for (const Path& written : {file, weights_path(file)}) {
      if (!std::filesystem::equivalent(written, input, ignored)) continue;
      fail("{}: this is the reference model's own file, and would be overwritten; choose another folder with -o",
           written.string());
    }
  }
  // The producer's name is the second field of an ONNX file.
  if (std::filesystem::is_regular_file(file, ignored) && !read_head(file, 14).ends_with("\x12\nlayerscope")) {
    fail("{}: layerscope did not write this file, and would overwrite it; choose another folder with -o",
         file.string());
  }
}

void save_onnx(const Graph& graph, const Path& path, FileTransaction& transaction) {
  size_t total = 0;
  for (const auto& [name, tensor] : graph.constants) total += tensor.size() * bit_width(tensor.dtype()) / 8;
  const std::string location = weights_path(path).filename().string();
  std::vector<Tensor> stored;
  const std::string padding(inline_bytes, '\0');
  std::vector<std::string_view> parts;
  size_t offset = 0;
  const auto sink = [&](const std::string&, const Tensor& tensor) -> std::optional<ExternalPlace> {
    if (total < most_inline_weights || tensor.bytes().size() <= inline_bytes) return std::nullopt;
    const std::string_view bytes = stored.emplace_back(packed_bits(tensor)).bytes();
    const size_t gap = -bytes.size() % padding.size();  // Page-aligned weights can be mapped.
    parts.push_back(bytes);
    parts.push_back(std::string_view(padding).substr(0, gap));
    return ExternalPlace{location, std::exchange(offset, offset + bytes.size() + gap)};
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
  if (!parts.empty()) transaction.write_parts(weights_path(path), parts);
  transaction.write(path, serialized(proto, path.string()));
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
  return serialized(proto, graph.origin);
}

}  // namespace layerscope
