#include "tensor/convert.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "tensor/small_float.h"

namespace layerscope {
namespace {

template <typename Visitor>
void visit_storage(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::f32:
      return visitor(float{});
    case DType::f64:
      return visitor(double{});
    case DType::i2:
    case DType::i4:
    case DType::i8:
      return visitor(int8_t{});
    case DType::i16:
      return visitor(int16_t{});
    case DType::i32:
      return visitor(int32_t{});
    case DType::i64:
      return visitor(int64_t{});
    case DType::u16:
      return visitor(uint16_t{});
    case DType::u32:
      return visitor(uint32_t{});
    case DType::u64:
      return visitor(uint64_t{});
    default:
      return visitor(uint8_t{});
  }
}

bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

template <typename From, typename To, typename Function>
Tensor map_elements(const Tensor& tensor, DType dtype, const Function& function) {
  Tensor result(dtype, tensor.shape());
  std::ranges::transform(tensor.values<From>(), result.mutable_values<To>().begin(), function);
  return result;
}

// A table is several times faster than converting in software.
Tensor widen_half(const Tensor& tensor) {
  static const std::vector<float> table = [] {
    std::vector<float> values(size_t{1} << 16);
    for (size_t bits = 0; bits < values.size(); ++bits) values[bits] = half_to_float(static_cast<uint16_t>(bits));
    return values;
  }();
  return map_elements<uint16_t, float>(tensor, DType::f32,
                                       [values = table.data()](uint16_t bits) { return values[bits]; });
}

template <typename To>
Tensor to_floating(const Tensor& tensor) {
  Tensor result;
  visit_storage(tensor.dtype(), [&]<typename From>(From) {
    result = map_elements<From, To>(tensor, dtype_of<To>(), [](From value) { return static_cast<To>(value); });
  });
  return result;
}

Tensor to_integral(const Tensor& tensor, DType dtype) {
  const std::pair<double, double> range = value_range(dtype);
  const Tensor source = convert(tensor, DType::f64);
  Tensor result;
  visit_storage(dtype, [&]<typename To>(To) {
    const To highest = bit_width(dtype) == 64 ? std::numeric_limits<To>::max() : static_cast<To>(range.second);
    result = map_elements<double, To>(source, dtype, [&](double value) {
      if (dtype == DType::boolean) return static_cast<To>(value != 0);
      const double rounded = std::isnan(value) ? 0 : std::max(std::nearbyint(value), range.first);
      return rounded >= range.second ? highest : static_cast<To>(rounded);
    });
  });
  return result;
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

// Copies the elements at sum(index[i] * strides[i]) into a dense tensor of `shape`.
template <typename T>
Tensor gather_as(const Tensor& tensor, const Shape& shape, const Shape& strides) {
  Tensor result(tensor.dtype(), shape);
  const T* source = tensor.values<T>().data();
  const std::span<T> out = result.mutable_values<T>();
  const int64_t row = shape.back();
  const int64_t step = strides.back();
  Shape index(shape.size(), 0);
  int64_t offset = 0;
  for (T* next = out.data(); next != out.data() + out.size(); next += row) {
    for (int64_t i = 0; i < row; ++i) next[i] = source[offset + i * step];
    for (size_t axis = shape.size() - 1; axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result;
}

Tensor gather(const Tensor& tensor, const Shape& shape, const Shape& strides) {
  switch (element_size(tensor.dtype())) {
    case 1:
      return gather_as<uint8_t>(tensor, shape, strides);
    case 2:
      return gather_as<uint16_t>(tensor, shape, strides);
    case 4:
      return gather_as<uint32_t>(tensor, shape, strides);
    default:
      return gather_as<uint64_t>(tensor, shape, strides);
  }
}

}  // namespace

Tensor convert(const Tensor& tensor, DType dtype) {
  if (!tensor.is_numeric()) fail("found a value that is {}, expected numbers", tensor.opaque_kind());
  if (tensor.dtype() == dtype) return tensor;
  if (tensor.dtype() == DType::f16) return convert(widen_half(tensor), dtype);
  if (tensor.dtype() == DType::bf16) {
    return convert(map_elements<uint16_t, float>(tensor, DType::f32, bfloat_to_float), dtype);
  }
  if (is_small_float(tensor.dtype())) {
    const auto widen = [&format = small_float(tensor.dtype())](uint8_t code) { return format.value(code); };
    return convert(map_elements<uint8_t, float>(tensor, DType::f32, widen), dtype);
  }
  if (is_small_float(dtype)) {
    const auto narrow = [&format = small_float(dtype)](float value) { return format.code(value); };
    return map_elements<float, uint8_t>(convert(tensor, DType::f32), dtype, narrow);
  }
  if (is_half(dtype)) {
    const auto narrow = dtype == DType::f16 ? float_to_half : float_to_bfloat;
    return map_elements<float, uint16_t>(convert(tensor, DType::f32), dtype, narrow);
  }
  if (dtype == DType::f32) return to_floating<float>(tensor);
  if (dtype == DType::f64) return to_floating<double>(tensor);
  return to_integral(tensor, dtype);
}

std::vector<double> to_doubles(const Tensor& tensor) {
  const Tensor wide = convert(tensor, DType::f64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

std::vector<int64_t> to_int64s(const Tensor& tensor) {
  const Tensor wide = convert(tensor, DType::i64);
  return {wide.values<int64_t>().begin(), wide.values<int64_t>().end()};
}

Tensor unpack_bits(DType dtype, const Shape& shape, std::string_view packed) {
  Tensor tensor(dtype, shape);
  const std::span<int8_t> values = tensor.mutable_values<int8_t>();
  const int width = bit_width(dtype);
  const int sign_bit = is_integer(dtype) && value_range(dtype).first < 0 ? 1 << (width - 1) : 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const int bits = (static_cast<uint8_t>(packed[i * width / 8]) >> (i * width % 8)) & ((1 << width) - 1);
    values[i] = static_cast<int8_t>((bits ^ sign_bit) - sign_bit);
  }
  return tensor;
}

Tensor packed_bits(const Tensor& tensor) {
  const int width = bit_width(tensor.dtype());
  if (width >= 8) return tensor;
  const std::span<const uint8_t> values = tensor.values<uint8_t>();
  Tensor packed = Tensor::zeros(DType::u8, {(std::ssize(values) * width + 7) / 8});
  const std::span<uint8_t> bytes = packed.mutable_values<uint8_t>();
  for (size_t i = 0; i < values.size(); ++i)
    bytes[i * width / 8] |= (values[i] & ((1 << width) - 1)) << (i * width % 8);
  return packed;
}

Tensor transpose(const Tensor& tensor, const Permutation& permutation) {
  const Shape shape = permuted(tensor.shape(), permutation);
  if (std::ranges::is_sorted(permutation)) return tensor;
  return gather(tensor, shape, permuted(strides_of(tensor.shape()), permutation));
}

Tensor crop(const Tensor& tensor, const Shape& shape) {
  if (shape == tensor.shape()) return tensor;
  if (!std::ranges::equal(shape, tensor.shape(), std::less_equal{})) {
    fail("shape {} does not fit inside {}", to_string(shape), to_string(tensor.shape()));
  }
  return gather(tensor, shape, strides_of(tensor.shape()));
}

}  // namespace layerscope
