// Sequences and optionals, as in ONNX's test data.

#include <onnx/onnx-data.pb.h>
#include <onnx/onnx_pb.h>

#include "base/error.h"
#include "formats/onnx/onnx_file.h"
#include "formats/onnx/proto.h"

namespace layerscope {
namespace {

constexpr const char* sequence_kind = "a sequence";
constexpr const char* empty_optional_kind = "an empty optional";

Tensor read_sequence(onnx::SequenceProto& proto, ExternalWeights& external) {
  const auto items = std::make_shared<std::vector<Tensor>>();
  for (onnx::TensorProto& item : *proto.mutable_tensor_values()) items->push_back(tensor_from_proto(item, external));
  return Tensor::opaque(sequence_kind, DType::undefined, {}, items);
}

}  // namespace

Tensor parse_container_pb(std::string_view bytes, const Serialized& type, const std::string& origin) {
  onnx::TypeProto declared;
  onnx::SequenceProto sequence;
  onnx::OptionalProto optional;
  ExternalWeights none;
  const bool is_known = declared.ParseFromString(type.bytes);
  if (is_known && declared.has_sequence_type() && sequence.ParseFromString(bytes)) return read_sequence(sequence, none);
  if (!is_known || !declared.has_optional_type() || !optional.ParseFromString(bytes)) {
    fail("{}: expected an ONNX SequenceProto or OptionalProto, as its input's type says; maps cannot be fed", origin);
  }
  if (optional.has_tensor_value()) return tensor_from_proto(*optional.mutable_tensor_value(), none);
  if (optional.has_sequence_value()) return read_sequence(*optional.mutable_sequence_value(), none);
  return Tensor::opaque(empty_optional_kind);
}

const std::vector<Tensor>* items_of(const Tensor& sequence) {
  if (sequence.is_numeric() || sequence.opaque_kind() != std::string_view(sequence_kind)) return nullptr;
  return static_cast<const std::vector<Tensor>*>(sequence.owner().get());
}

bool is_empty_optional(const Tensor& value) {
  return !value.is_numeric() && value.opaque_kind() == std::string_view(empty_optional_kind);
}

}  // namespace layerscope
