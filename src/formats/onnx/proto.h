#pragma once

// Conversions between the plain types and ONNX's protobuf messages. For this folder only.

#include <functional>
#include <map>
#include <string>

#include "base/io.h"
#include "model/graph.h"

namespace google::protobuf {
class MessageLite;
}
namespace onnx {
class ModelProto;
class TensorProto;
class ValueInfoProto;
}  // namespace onnx

namespace layerscope {

// Finds weights that are stored outside the model's file.
class ExternalWeights {
 public:
  // Files must lie under `folder`, or beside what `model_file` links to, as in a Hugging Face cache.
  explicit ExternalWeights(Path folder = {}, const Path& model_file = {});
  // Gives back the tensors that a WeightSink took out, by name.
  explicit ExternalWeights(TensorMap left_out) : left_out_(std::move(left_out)) {}

  const Tensor* left_out(const std::string& name) const;
  const MappedFile& open(const std::string& location);
  const std::vector<std::string>& files() const { return paths_; }

 private:
  Path folder_;
  Path linked_folder_;
  std::map<std::string, MappedFile> files_;
  std::vector<std::string> paths_;
  TensorMap left_out_;
};

struct ExternalPlace {
  std::string location;
  size_t offset = 0;
};
// Says where a top-level constant is stored instead of in the model, or nothing to keep it inline.
using WeightSink = std::function<std::optional<ExternalPlace>(const std::string& name, const Tensor& tensor)>;

// Shape inference reads small constants, so they stay inline.
inline constexpr size_t inline_bytes = 4096;

// A sink that keeps large constants in `left_out`, which must outlive it.
WeightSink leave_out_weights(TensorMap& left_out);

// These take the data out of the message that they read.
Tensor tensor_from_proto(onnx::TensorProto& proto, ExternalWeights& external);
Graph graph_from_proto(onnx::ModelProto& proto, const std::string& origin, ExternalWeights& external);
ValueInfo value_from_proto(const onnx::ValueInfoProto& proto);

// Replaces calls of the model's own functions by their bodies. Returns how many functions that removed.
size_t inline_functions(onnx::ModelProto& proto, const std::string& origin);

// Fails where protobuf would give an empty string.
std::string serialized(const google::protobuf::MessageLite& message, const std::string& origin);
void tensor_to_proto(const Tensor& tensor, onnx::TensorProto& proto, const std::optional<ExternalPlace>& place = {});
void graph_to_proto(const Graph& graph, onnx::ModelProto& proto, const WeightSink& sink);

}  // namespace layerscope
