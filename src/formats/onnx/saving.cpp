// Writing a model's files.

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <deque>

#include "base/error.h"
#include "base/limits.h"
#include "formats/onnx/onnx_file.h"
#include "formats/onnx/proto.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Protobuf stops at 2 GiB; the rest is room for the graph itself.
constexpr size_t most_inline_weights = size_t{1900} << 20;

Path weights_path(const Path& model) { return model.string() + ".data"; }

// ONNX's checker wants a type on every output.
Graph with_output_types(Graph graph) {
  const auto is_untyped = [](const ValueInfo& value) { return value.dtype == DType::undefined && !value.other_type; };
  if (std::ranges::none_of(graph.outputs, is_untyped)) return graph;
  const ValueInfos values = infer_values(graph);
  for (ValueInfo& output : graph.outputs) {
    if (is_untyped(output) && values.contains(output.name)) output = values.at(output.name);
  }
  return graph;
}

// What comes before a field's content in protobuf's wire format.
std::string field_head(int number, size_t length) {
  using Wire = google::protobuf::internal::WireFormatLite;
  using Stream = google::protobuf::io::CodedOutputStream;
  std::array<uint8_t, 16> head{};
  uint8_t* end = Stream::WriteTagToArray(Wire::MakeTag(number, Wire::WIRETYPE_LENGTH_DELIMITED), head.data());
  return {head.data(), Stream::WriteVarint64ToArray(length, end)};
}

// Protobuf would make two copies of the weights. So they are appended to the graph's message from where they lie.
void save_in_one_file(const Graph& graph, const Path& path, FileTransaction& transaction) {
  TensorMap weights;
  onnx::ModelProto proto;
  graph_to_proto(graph, proto, leave_out_weights(weights));
  onnx::GraphProto content;
  content.Swap(proto.mutable_graph());
  proto.clear_graph();

  std::deque<std::string> texts;
  std::vector<std::string_view> parts;
  for (onnx::TensorProto& constant : *content.mutable_initializer()) {
    std::string_view data;
    if (weights.contains(constant.name())) {
      Tensor& weight = weights.at(constant.name());
      data = (weight = packed_bits(weight)).bytes();
      constant.clear_external_data();
      constant.clear_data_location();
    }
    std::string head = serialized(constant, path.string());
    if (!data.empty()) head += field_head(onnx::TensorProto::kRawDataFieldNumber, data.size());
    parts.push_back(
        texts.emplace_back(field_head(onnx::GraphProto::kInitializerFieldNumber, head.size() + data.size()) + head));
    parts.push_back(data);
  }
  content.clear_initializer();
  parts.insert(parts.begin(), texts.emplace_back(serialized(content, path.string())));
  size_t length = 0;
  for (const std::string_view part : parts) length += part.size();
  const std::string& start =
      texts.emplace_back(serialized(proto, path.string()) + field_head(onnx::ModelProto::kGraphFieldNumber, length));
  if (start.size() + length > limits::protobuf_bytes)
    fail("{}: what must be stored in one piece passes protobuf's limit of 2 GB", path.string());
  parts.insert(parts.begin(), start);
  transaction.write_parts(path, parts);
}

void save_with_weights_beside(const Graph& graph, const Path& path, FileTransaction& transaction) {
  const std::string location = weights_path(path).filename().string();
  std::vector<Tensor> stored;
  const std::string padding(inline_bytes, '\0');
  std::vector<std::string_view> parts;
  size_t offset = 0;
  const auto sink = [&](const std::string&, const Tensor& tensor) -> std::optional<ExternalPlace> {
    if (tensor.bytes().size() <= inline_bytes) return std::nullopt;
    const std::string_view bytes = stored.emplace_back(packed_bits(tensor)).bytes();
    const size_t gap = -bytes.size() % padding.size();  // Page-aligned weights can be mapped.
    parts.push_back(bytes);
    parts.push_back(std::string_view(padding).substr(0, gap));
    return ExternalPlace{location, std::exchange(offset, offset + bytes.size() + gap)};
  };
  onnx::ModelProto proto;
  graph_to_proto(graph, proto, sink);
  if (!parts.empty()) transaction.write_parts(weights_path(path), parts);
  transaction.write(path, serialized(proto, path.string()));
}

}  // namespace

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
  if (total < most_inline_weights) {
    save_in_one_file(with_output_types(graph), path, transaction);
  } else {
    save_with_weights_beside(with_output_types(graph), path, transaction);
  }
}

void save_onnx(const Graph& graph, const Path& path) {
  FileTransaction transaction;
  save_onnx(graph, path, transaction);
  transaction.commit();
}

}  // namespace layerscope
