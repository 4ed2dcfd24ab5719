#include "formats/onnx/onnx_file.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <onnx/onnx_pb.h>

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/mapping.h"
#include "base/text.h"
#include "formats/onnx/proto.h"
#include "model/topology.h"

namespace layerscope {
namespace {

constexpr int64_t oldest_runnable_opset = 7;

// A model opens with its IR version (field 1), and goes on with a string, its model version or its graph.
bool starts_like_onnx(std::string_view head) {
  return head.size() >= 3 && head[0] == '\x08' && head[1] > 0 && head[1] < 32 &&
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(head[2]) != std::string_view::npos;
}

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

// Protobuf copies what it reads, so a mapped file's pages are let go behind it.
class ModelStream final : public google::protobuf::io::CopyingInputStream {
 public:
  explicit ModelStream(std::string_view bytes) : rest_(bytes) {}

  int Read(void* buffer, int size) override {
    const size_t count = rest_.copy(static_cast<char*>(buffer), size);
    release_pages(rest_.substr(0, count));
    rest_.remove_prefix(count);
    return static_cast<int>(count);
  }

 private:
  std::string_view rest_;
};

bool parse_model(std::string_view bytes, onnx::ModelProto& proto) {
  constexpr int block_bytes = 1 << 20;
  ModelStream source(bytes);
  google::protobuf::io::CopyingInputStreamAdaptor stream(&source, block_bytes);
  return proto.ParseFromBoundedZeroCopyStream(&stream, static_cast<int>(bytes.size()));
}

Graph read_model(std::string_view bytes, const std::string& origin, ExternalWeights external) {
  if (bytes.empty()) fail("{}: found an empty file, expected an ONNX model", origin);
  if (bytes.starts_with("version https://git-lfs")) {
    fail("{}: found a Git LFS pointer, expected an ONNX model; fetch it with `git lfs pull`", origin);
  }
  if (bytes.size() > limits::protobuf_bytes && starts_like_onnx(bytes)) {
    fail("{}: larger than protobuf's limit of 2 GB; save the model with its weights as external data", origin);
  }
  const bool fits = bytes.size() <= limits::protobuf_bytes;
  const std::string hash = fits ? sha256({bytes}) : "";
  onnx::ModelProto proto;
  const bool parsed = fits && parse_model(bytes, proto);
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
  graph.sha256 = hash;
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
