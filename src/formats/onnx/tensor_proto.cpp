#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/limits.h"
#include "base/paths.h"
#include "base/text.h"
#include "formats/onnx/onnx_file.h"
#include "formats/onnx/proto.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

namespace fs = std::filesystem;

size_t stored_size(DType dtype, const Shape& shape) {
  return (static_cast<size_t>(element_count(shape)) * bit_width(dtype) + 7) / 8;
}

Tensor from_stored(DType dtype, const Shape& shape, std::string_view bytes, std::shared_ptr<const void> owner) {
  if (bytes.size() != stored_size(dtype, shape)) {
    fail("found {} bytes, but {} {} needs {}", bytes.size(), to_string(dtype), to_string(shape),
         stored_size(dtype, shape));
  }
  if (bit_width(dtype) < 8) return unpack_bits(dtype, shape, bytes);
  if (!owner || reinterpret_cast<uintptr_t>(bytes.data()) % element_size(dtype) != 0) {
    return Tensor::from_bytes(dtype, shape, bytes);
  }
  return {dtype, shape, bytes.data(), std::move(owner)};
}

Tensor from_external(const onnx::TensorProto& proto, DType dtype, const Shape& shape, ExternalWeights& external) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  const MappedFile& file = external.open(entries["location"]);
  const int64_t offset = entries.contains("offset") ? parse_int(entries["offset"]).value_or(-1) : 0;
  const size_t length = stored_size(dtype, shape);
  if (offset < 0 || std::cmp_greater(offset, file.bytes().size()) || length > file.bytes().size() - offset) {
    fail("needs {} bytes from offset {} of {}, which has only {}; is that file truncated?", length, offset,
         entries["location"], file.bytes().size());
  }
  return from_stored(dtype, shape, file.bytes().substr(offset, length), file.owner());
}

// ONNX widens small types in its typed fields; the low bytes of each entry are the element.
template <typename Field>
std::string low_bytes(const Field& field, size_t width) {
  std::string bytes;
  for (const auto& entry : field) bytes.append(reinterpret_cast<const char*>(&entry), width);
  return bytes;
}

std::string typed_bytes(const onnx::TensorProto& proto, DType dtype) {
  const size_t width = element_size(dtype);
  if (dtype == DType::f32) return low_bytes(proto.float_data(), width);
  if (dtype == DType::f64) return low_bytes(proto.double_data(), width);
  if (dtype == DType::i64) return low_bytes(proto.int64_data(), width);
  if (dtype == DType::u32 || dtype == DType::u64) return low_bytes(proto.uint64_data(), width);
  return low_bytes(proto.int32_data(), width);
}

Tensor read_tensor(onnx::TensorProto& proto, ExternalWeights& external) {
  if (std::cmp_greater(proto.dims_size(), limits::rank)) fail("has more than the limit of {} axes", limits::rank);
  const auto dtype = static_cast<DType>(proto.data_type());
  const Shape shape(proto.dims().begin(), proto.dims().end());
  const bool is_external = proto.data_location() == onnx::TensorProto::EXTERNAL;
  if (dtype == DType::string) return string_tensor(shape, {proto.string_data().begin(), proto.string_data().end()});
  if (element_size(dtype) == 0) {
    if (is_external || dtype == DType::undefined)
      fail("has element type {}, which is not supported", proto.data_type());
    return Tensor::opaque("of a type that layerscope does not compute with", dtype, shape,
                          std::make_shared<std::string>(proto.SerializeAsString()));
  }
  if (is_external) {
    const Tensor* kept = external.left_out(proto.name());
    return kept != nullptr ? *kept : from_external(proto, dtype, shape, external);
  }
  if (!proto.has_raw_data()) return from_stored(dtype, shape, typed_bytes(proto, dtype), nullptr);
  const auto raw = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
  return from_stored(dtype, shape, *raw, raw);
}

}  // namespace

ExternalWeights::ExternalWeights(Path folder, const Path& model_file) : folder_(std::move(folder)) {
  std::error_code ignored;
  if (!folder_.empty()) folder_ = fs::canonical(folder_, ignored);
  if (fs::is_symlink(model_file, ignored)) linked_folder_ = fs::canonical(model_file, ignored).parent_path();
}

const Tensor* ExternalWeights::left_out(const std::string& name) const {
  const auto found = left_out_.find(name);
  return found == left_out_.end() ? nullptr : &found->second;
}

const MappedFile& ExternalWeights::open(const std::string& location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  if (folder_.empty()) fail("is stored in the file '{}', but there is no folder to look in", location);
  const Path named = (folder_ / location).lexically_normal();
  std::error_code error;
  const Path real = fs::canonical(named, error);
  if (!lies_under(named, folder_) || (!error && !lies_under(real, folder_) && !lies_under(real, linked_folder_))) {
    fail("is stored in '{}', which leads outside the model's folder; copy the weights beside the model", location);
  }
  if (error) fail("is stored in {}, which is missing; keep it beside the model", named.string());
  if (!fs::is_regular_file(real, error)) fail("is stored in {}, which is not a file", named.string());
  paths_.push_back(real.string());
  return files_.emplace(location, MappedFile(real)).first->second;
}

Tensor tensor_from_proto(onnx::TensorProto& proto, ExternalWeights& external) {
  try {
    return read_tensor(proto, external);
  } catch (const Error& error) {
    fail("tensor '{}': {}", proto.name(), error.what());
  }
}

void tensor_to_proto(const Tensor& tensor, onnx::TensorProto& proto, const std::optional<ExternalPlace>& place) {
  if (!tensor.is_numeric() && tensor.dtype() != DType::string) {
    const auto* bytes = static_cast<const std::string*>(tensor.owner().get());
    if (bytes == nullptr || tensor.dtype() == DType::undefined || !proto.ParseFromString(*bytes))
      fail("cannot store a value that is {}", tensor.opaque_kind());
    return;
  }
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const int64_t size : tensor.shape()) proto.add_dims(size);
  if (tensor.dtype() == DType::string) {
    for (const std::string& text : strings_of(tensor)) proto.add_string_data(text);
  } else if (place) {
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    const std::map<std::string, std::string> entries = {
        {"location", place->location},
        {"offset", std::to_string(place->offset)},
        {"length", std::to_string(stored_size(tensor.dtype(), tensor.shape()))}};
    for (const auto& [key, value] : entries) {
      onnx::StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  } else {
    proto.set_raw_data(packed_bits(tensor).bytes());
  }
}

std::string serialized(const google::protobuf::MessageLite& message, const std::string& origin) {
  std::string bytes;
  // Asking first keeps protobuf from logging a complaint of its own.
  if (message.ByteSizeLong() > limits::protobuf_bytes || !message.SerializeToString(&bytes)) {
    fail("{}: what must be stored in one piece passes protobuf's limit of 2 GB", origin);
  }
  return bytes;
}

NamedTensor parse_tensor_pb(std::string_view bytes, const std::string& origin) {
  if (bytes.size() > limits::protobuf_bytes) fail("{}: larger than protobuf's limit of 2 GB; save it as .npy", origin);
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes) || proto.data_type() == 0) {
    fail("{}: expected an ONNX TensorProto, but this is damaged or holds something else", origin);
  }
  ExternalWeights none;
  try {
    return {proto.name(), read_tensor(proto, none)};
  } catch (const Error& error) {
    fail("{}: {}", origin, error.what());
  }
}

std::optional<RawTensorPlace> find_raw_tensor(std::string_view head, uint64_t file_size) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(head.data()), std::ssize(head));
  const uint32_t raw_data = Wire::MakeTag(onnx::TensorProto::kRawDataFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED);
  size_t described = 0;
  for (uint32_t tag = 0; (tag = stream.ReadTag()) != raw_data; described = stream.CurrentPosition()) {
    if (!Wire::SkipField(&stream, tag)) return std::nullopt;
  }
  onnx::TensorProto proto;
  uint64_t length = 0;
  if (!stream.ReadVarint64(&length) || !proto.ParseFromString(head.substr(0, described))) return std::nullopt;
  const RawTensorPlace place{static_cast<DType>(proto.data_type()),
                             {proto.dims().begin(), proto.dims().end()},
                             static_cast<uint64_t>(stream.CurrentPosition())};
  const double elements = std::accumulate(place.shape.begin(), place.shape.end(), 1.0, std::multiplies());
  const bool is_plain = is_fixed(place.shape) && elements <= limits::elements && bit_width(place.dtype) >= 8 &&
                        place.shape.size() <= limits::rank && length == file_size - place.offset &&
                        length == stored_size(place.dtype, place.shape);
  return is_plain ? std::optional(place) : std::nullopt;
}

std::string serialize_tensor_pb(const std::string& name, const Tensor& tensor) {
  onnx::TensorProto proto;
  tensor_to_proto(tensor, proto);
  proto.set_name(name);
  return serialized(proto, "tensor '" + name + "'");
}

std::vector<std::string> strings_of(const Tensor& tensor) {
  if (tensor.dtype() != DType::string || !tensor.owner()) return {};
  return *static_cast<const std::vector<std::string>*>(tensor.owner().get());
}

Tensor string_tensor(Shape shape, const std::vector<std::string>& strings) {
  if (element_count(shape) != std::ssize(strings)) {
    fail("found {} strings, but shape {} needs {}", strings.size(), to_string(shape), element_count(shape));
  }
  return Tensor::opaque("a tensor of strings", DType::string, std::move(shape),
                        std::make_shared<std::vector<std::string>>(strings));
}

}  // namespace layerscope
