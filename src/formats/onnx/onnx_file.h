#pragma once

#include <string>
#include <string_view>

#include "base/io.h"
#include "model/graph.h"

namespace layerscope {

// Sorts the nodes, names them uniquely and maps external weights. Opsets below 7 are converted to 7.
Graph load_onnx(const Path& path);
// `folder` holds any external weights; `origin` names the model in messages.
Graph parse_onnx(std::string_view bytes, const std::string& origin, const Path& folder = {});
// Judges by the first bytes, so a truncated model still counts.
bool looks_like_onnx(const Path& path);

// Weights go to "<name>.data" beside the model if it would pass protobuf's 2 GB.
void save_onnx(const Graph& graph, const Path& path, FileTransaction& transaction);
void save_onnx(const Graph& graph, const Path& path);
// The model with its large constants left out, as external tensors of no file. They are added to `left_out`.
std::string serialize_without_weights(const Graph& graph, TensorMap& left_out);

// The types and shapes that ONNX's inference finds, with inputs and constants. It stops at private operators, so
// prefer observe_values where a sample is at hand.
ValueInfos infer_values(const Graph& graph);
// The same model at a later opset, with its tensors' names kept.
Graph convert_opset(const Graph& graph, int64_t opset);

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

}  // namespace layerscope
