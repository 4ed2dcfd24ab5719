#include "tensor/encoding.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Calls visit(first, count, scale index) for each run of elements that share a scale.
template <typename Visitor>
void for_each_run(const Tensor& tensor, const Encoding& encoding, const Visitor& visit) {
  if (encoding.is_per_tensor()) return visit(0, tensor.size(), 0);
  const auto [outer, size, inner] = split_at(tensor.shape(), encoding.axis);
  const int64_t block = encoding.block_size;
  const int64_t blocks = block > 0 ? size / block + (size % block != 0 ? 1 : 0) : 0;
  const int64_t needed = block > 0 ? outer * blocks * inner : size;
  if (std::ssize(encoding.scale) != needed) {
    fail("found {} scales, but axis {} of shape {} needs {}", encoding.scale.size(), encoding.axis,
         to_string(tensor.shape()), needed);
  }
  for (int64_t row = 0; row < outer * size; ++row) {
    if (block <= 0) {
      visit(row * inner, inner, row % size);
      continue;
    }
    const int64_t first_scale = (row / size * blocks + row % size / block) * inner;
    for (int64_t i = 0; i < inner; ++i) visit(row * inner + i, 1, first_scale + i);
  }
}

// The codes, as float32 numbers. Those of a float type are still to be rounded.
Tensor rounded_codes(const Tensor& real, const Encoding& encoding) {
  const Tensor source = convert(real, DType::f32);
  Tensor codes(DType::f32, real.shape());
  const float* in = source.values<float>().data();
  float* out = codes.mutable_values<float>().data();
  const auto lowest = static_cast<float>(value_range(encoding.dtype).first);
  const auto highest = static_cast<float>(value_range(encoding.dtype).second);
  const bool to_whole_steps = !is_float(encoding.dtype);
  for_each_run(real, encoding, [&](size_t first, size_t count, size_t index) {
    const auto scale = static_cast<float>(encoding.scale[index]);
    const auto zero = static_cast<float>(encoding.zero_point_at(index));
    for (size_t i = first; i < first + count; ++i) {
      // Adding 1.5 * 2^23 rounds to even, and vectorises where a call to nearbyint does not.
      constexpr float shift = 12582912.0F;
      const float steps = in[i] / scale;
      const float rounded = to_whole_steps && std::abs(steps) < 4194304.0F ? (steps + shift) - shift : steps;
      out[i] = std::min(std::max(rounded + zero, lowest), highest);
    }
  });
  return codes;
}

}  // namespace

int64_t Encoding::zero_point_at(size_t index) const {
  return zero_point.empty() ? 0 : zero_point[index < zero_point.size() ? index : 0];
}

std::pair<double, double> Encoding::range(size_t index) const {
  const auto [lowest, highest] = value_range(dtype);
  if (!is_affine()) return {lowest, highest};
  const auto zero = static_cast<double>(zero_point_at(index));
  return std::minmax({(lowest - zero) * scale.at(index), (highest - zero) * scale.at(index)});
}

Tensor quantize(const Tensor& real, const Encoding& encoding) {
  return convert(encoding.is_affine() ? rounded_codes(real, encoding) : real, encoding.dtype);
}

Tensor dequantize(const Tensor& codes, const Encoding& encoding) {
  Tensor real = convert(codes, DType::f32);
  if (!encoding.is_affine()) return real;
  if (codes.dtype() == DType::f32) real = real.clone();
  float* values = real.mutable_values<float>().data();
  for_each_run(codes, encoding, [&](size_t first, size_t count, size_t index) {
    const auto scale = static_cast<float>(encoding.scale[index]);
    const auto zero = static_cast<float>(encoding.zero_point_at(index));
    for (size_t i = first; i < first + count; ++i) values[i] = (values[i] - zero) * scale;
  });
  return real;
}

Tensor round_trip(const Tensor& real, const Encoding& encoding) {
  return dequantize(
      encoding.is_affine() && !is_float(encoding.dtype) ? rounded_codes(real, encoding) : quantize(real, encoding),
      encoding);
}

}  // namespace layerscope
