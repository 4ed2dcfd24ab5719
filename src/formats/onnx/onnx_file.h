#pragma once

#include <string>
#include <string_view>

#include <functional>
#include "base/io.h"
#include "model/graph.h"

namespace layerscope {

// Inlines functions, sorts the nodes, names them uniquely and maps external weights.
// Opsets below 7 are converted to 7.
Graph load_onnx(const Path& path);
// `folder` holds any external weights; `origin` names the model in messages.
Graph parse_onnx(std::string_view bytes, const std::string& origin, const Path& folder = {});
// Judges by the first bytes, so a truncated model still counts.
bool looks_like_onnx(const Path& path);

// Fails if saving a model as `file` would destroy the reference, or a file that layerscope did not write.
void require_replaceable(const Path& file, const Graph& reference);
// Weights go to "<name>.data" beside the model if it would pass protobuf's 2 GB.
void save_onnx(const Graph& graph, const Path& path, FileTransaction& transaction);
void save_onnx(const Graph& graph, const Path& path);
// The model with its large constants left out, as external tensors of no file. They are added to `left_out`.
std::string serialize_without_weights(const Graph& graph, TensorMap& left_out);

// The types and shapes that ONNX's inference finds, with inputs and constants. It stops at private operators, so
// prefer observe_values where a sample is at hand.
ValueInfos infer_values(const Graph& graph);
// The same model at a later opset, with its tensors' names kept. Fails where that could change its meaning.
Graph convert_opset(const Graph& graph, int64_t opset);

// Before opset 13, Softmax and Hardmax took all axes from theirs on as one. These nodes do that at any opset.
std::vector<Node> over_flattened_axes(Node node, const std::function<std::string(const std::string&)>& fresh_name);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
// A TensorProto, as in ONNX's test data.
NamedTensor parse_tensor_pb(std::string_view bytes, const std::string& origin);
// Where the elements of a TensorProto lie, judged from the head of its file. Empty unless they end it, unpacked.
struct RawTensorPlace {
  DType dtype = DType::undefined;
  Shape shape;
  uint64_t offset = 0;
};
std::optional<RawTensorPlace> find_raw_tensor(std::string_view head, uint64_t file_size);
std::string serialize_tensor_pb(const std::string& name, const Tensor& tensor);
// The elements of a tensor of strings.
std::vector<std::string> strings_of(const Tensor& tensor);
Tensor string_tensor(Shape shape, const std::vector<std::string>& strings);

// A SequenceProto or an OptionalProto, for an input of that `type`. An optional that holds a value is that value.
Tensor parse_container_pb(std::string_view bytes, const Serialized& type, const std::string& origin);
// The tensors of a sequence that was read so; null for any other value.
const std::vector<Tensor>* items_of(const Tensor& sequence);
bool is_empty_optional(const Tensor& value);

}  // namespace layerscope
