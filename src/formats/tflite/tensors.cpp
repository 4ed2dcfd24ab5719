#include "formats/tflite/tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "base/error.h"
#include "base/limits.h"
#include "tensor/convert.h"

namespace layerscope::tflite {
namespace {

std::string_view buffer_bytes(const schema::Buffer& buffer, std::string_view file) {
  if (buffer.data() != nullptr && !buffer.data()->empty()) {
    return {reinterpret_cast<const char*>(buffer.data()->data()), buffer.data()->size()};
  }
  if (buffer.offset() <= 1) return {};  // Converters write 1 until they know the place.
  if (buffer.offset() > file.size() || buffer.size() > file.size() - buffer.offset()) {
    fail("its data lies beyond the end of the file, which is truncated");
  }
  return file.substr(buffer.offset(), buffer.size());
}

std::vector<int64_t> sparse_indices(schema::Indices kind, const void* table) {
  if (table == nullptr) return {};
  if (kind == schema::Indices::Int32s) return list_of(static_cast<const schema::Int32s*>(table)->values());
  if (kind == schema::Indices::Uint16s) return list_of(static_cast<const schema::Uint16s*>(table)->values());
  if (kind == schema::Indices::Uint8s) return list_of(static_cast<const schema::Uint8s*>(table)->values());
  return {};
}

// A sparse tensor is a tree with a level for each axis, and for each axis of its blocks. This gives each stored
// element's place in the dense tensor.
std::vector<int64_t> sparse_places(const schema::Sparsity& sparsity, const Shape& shape) {
  const auto levels = list_of(sparsity.levels());
  const std::vector<int64_t> order = list_of(sparsity.traversal_order());
  const std::vector<int64_t> block_axes = list_of(sparsity.block_axes());
  const int64_t total = element_count(shape);
  std::vector<int64_t> strides;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) strides.push_back(split_at(shape, axis).inner);
  for (const int64_t axis : block_axes) {
    const auto level = std::ranges::find(order, std::ssize(strides)) - order.begin();
    const int64_t block = levels.at(level)->dense_size();
    strides.push_back(strides.at(axis));
    if (block < 1 || block > shape.at(axis) || strides[axis] > total / block) fail("its sparse blocks do not fit it");
    strides[axis] *= block;
  }
  std::vector<int64_t> places = {0};
  for (size_t depth = 0; depth < levels.size(); ++depth) {
    const schema::SparseLevel& level = *levels[depth];
    const std::vector<int64_t> segments = sparse_indices(level.segments_type(), level.segments());
    const std::vector<int64_t> indices = sparse_indices(level.indices_type(), level.indices());
    const int64_t stride = strides.at(order.at(depth));
    std::vector<int64_t> children;
    for (size_t parent = 0; parent < places.size(); ++parent) {
      const int64_t end = level.is_compressed() ? segments.at(parent + 1) : level.dense_size();
      for (int64_t child = level.is_compressed() ? segments.at(parent) : 0; child < end; ++child) {
        const int64_t index = level.is_compressed() ? indices.at(child) : child;
        const bool fits = index >= 0 && index <= (total - 1 - places[parent]) / stride && std::ssize(children) < total;
        if (!fits) fail("its sparse indices do not fit it");
        children.push_back(places[parent] + index * stride);
      }
    }
    places = std::move(children);
  }
  return places;
}

Tensor densified(const schema::Sparsity& sparsity, DType dtype, const Shape& shape, std::string_view bytes) {
  const auto total = static_cast<uint64_t>(element_count(shape));
  if (total == 0 || total / limits::compression_ratio > bytes.size()) fail("its sparse data does not fit its shape");
  const std::vector<int64_t> places = sparse_places(sparsity, shape);
  const size_t width = element_size(dtype);
  if (places.size() * width != bytes.size()) fail("its sparse indices and values differ in number");
  Tensor dense = Tensor::zeros(dtype, shape);
  for (size_t i = 0; i < places.size(); ++i) {
    std::memcpy(static_cast<char*>(dense.mutable_data()) + places[i] * width, bytes.data() + i * width, width);
  }
  return dense;
}

}  // namespace

DType stored_type(const schema::Tensor& tensor) {
  using enum schema::Type;
  static const std::map<schema::Type, DType> types = {
      {FLOAT32, DType::f32}, {FLOAT16, DType::f16}, {BFLOAT16, DType::bf16}, {FLOAT64, DType::f64},
      {INT4, DType::i4},     {UINT4, DType::u4},    {INT8, DType::i8},       {UINT8, DType::u8},
      {INT16, DType::i16},   {UINT16, DType::u16},  {INT32, DType::i32},     {UINT32, DType::u32},
      {INT64, DType::i64},   {UINT64, DType::u64},  {BOOL, DType::boolean},  {COMPLEX64, DType::f32}};
  const auto found = types.find(tensor.type());
  return found == types.end() ? DType::undefined : found->second;
}

Shape declared_shape(const schema::Tensor& tensor) {
  Shape shape = list_of(tensor.shape_signature());
  if (shape.empty()) shape = list_of(tensor.shape());
  if (shape.size() > limits::rank) fail("it has {} axes, and the limit is {}", shape.size(), limits::rank);
  for (int64_t& size : shape) size = std::max<int64_t>(size, -1);
  if (is_fixed(shape)) element_count(shape);
  return shape;
}

std::optional<Encoding> declared_encoding(const schema::Tensor& tensor) {
  const DType dtype = stored_type(tensor);
  if (dtype == DType::f16 || dtype == DType::bf16) return Encoding{.dtype = dtype};
  const schema::Quantization* stated = tensor.quantization();
  if (stated == nullptr || !is_integer(dtype)) return std::nullopt;
  if (stated->details_kind() != 0) fail("it has scales by block or of a custom kind, which layerscope does not read");
  const std::vector<float> scales = list_of(stated->scale());
  // A scale of 0 means none, but the 16x8 converter also gives it to codes that are always zero.
  const bool is_unscaled = std::ranges::all_of(scales, [](float scale) { return scale == 0; });
  if (scales.empty() || (is_unscaled && dtype != DType::i16)) return std::nullopt;
  Encoding encoding{.dtype = dtype, .zero_point = list_of(stated->zero_point())};
  for (const float scale : scales) {
    if (!std::isfinite(scale) || scale < 0) fail("its scale is {}, expected a positive number", scale);
    encoding.scale.push_back(std::max(scale, std::numeric_limits<float>::min()));  // A dead channel may have 0.
  }
  if (encoding.zero_point.size() != scales.size()) encoding.zero_point.resize(1);
  for (const int64_t zero : encoding.zero_point) {
    const auto [low, high] = value_range(bit_width(dtype) > 32 ? DType::i32 : dtype);
    if (zero < low || zero > high) fail("its zero point {} is no {} code", zero, to_string(dtype));
  }
  if (encoding.is_per_tensor()) return encoding;
  const Shape shape = list_of(tensor.shape());
  encoding.axis = shape.size() == 1 ? 0 : stated->axis();  // Old converters gave a bias the axis of its weights.
  if (shape.at(encoding.axis) != std::ssize(scales)) {
    fail("it has {} scales for axis {} of the shape {}", scales.size(), encoding.axis, to_string(shape));
  }
  return encoding;
}

std::optional<Tensor> stored_constant(const schema::Tensor& tensor, const schema::Model& model, std::string_view file) {
  if (tensor.external_buffer() != 0) fail("its data is in another file, which layerscope does not read");
  const DType dtype = stored_type(tensor);
  if (dtype == DType::undefined || tensor.type() == schema::Type::COMPLEX64) return std::nullopt;
  const Shape shape = list_of(tensor.shape());
  const bool has_buffer = model.buffers() != nullptr && tensor.buffer() < model.buffers()->size();
  const std::string_view bytes = has_buffer ? buffer_bytes(*model.buffers()->Get(tensor.buffer()), file) : "";
  if (bytes.empty()) return std::nullopt;
  if (tensor.sparsity() != nullptr) return densified(*tensor.sparsity(), dtype, shape, bytes);
  const auto needed = static_cast<size_t>(element_count(shape));
  const size_t size = bit_width(dtype) == 4 ? (needed + 1) / 2 : needed * element_size(dtype);
  if (bytes.size() < size)
    fail("it has {} bytes, but {} {} needs {}", bytes.size(), to_string(dtype), to_string(shape), size);
  return bit_width(dtype) == 4 ? unpack_bits(dtype, shape, bytes)
                               : Tensor::from_bytes(dtype, shape, bytes.substr(0, size));
}

}  // namespace layerscope::tflite
