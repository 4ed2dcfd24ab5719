#include "tensor/encoding.h"

#include <algorithm>
#include <cmath>

#include "tensor/convert.h"
#include "tensor/scale_runs.h"

namespace layerscope {
namespace {

// Applies `function(value, scale, zero point)` to each element.
template <typename From, typename To, typename Function>
Tensor map_with_scales(const Tensor& source, DType dtype, const Encoding& encoding, Function function) {
  const std::vector<float> scales(encoding.scale.begin(), encoding.scale.end());
  std::vector<float> zeros(scales.size());
  for (size_t i = 0; i < zeros.size(); ++i) zeros[i] = static_cast<float>(encoding.zero_point_at(i));
  Tensor result(dtype, source.shape());
  for_each_scale_run(source.shape(), encoding, [&](size_t first, size_t count, size_t index, auto stride) {
    const Function apply = function;
    const From* in = source.values<From>().data() + first;
    const float* scale = scales.data() + index;
    const float* zero = zeros.data() + index;
    To* __restrict out = result.mutable_values<To>().data() + first;
    for (size_t i = 0; i < count; ++i) out[i] = apply(in[i], scale[i * stride], zero[i * stride]);
  });
  return result;
}

// Gives a value's code as a float32 number. That of a float type is still to be rounded.
auto encoder_for(DType dtype) {
  const auto lowest = static_cast<float>(value_range(dtype).first);
  const auto highest = static_cast<float>(value_range(dtype).second);
  const float rounded_below = is_float(dtype) ? 0 : 4194304.0F;
  return [=](float value, float scale, float zero) {
    // Adding 1.5 * 2^23 rounds to even, and vectorises where a call to nearbyint does not.
    constexpr float shift = 12582912.0F;
    const float steps = value / scale;
    const float rounded = std::abs(steps) < rounded_below ? (steps + shift) - shift : steps;
    return std::min(std::max(rounded + zero, lowest), highest);
  };
}

template <typename Code>
Tensor encode_as(const Tensor& real, const Encoding& encoding) {
  const auto store = [encode = encoder_for(encoding.dtype)](float value, float scale, float zero) {
    const float code = encode(value, scale, zero);
    return static_cast<Code>(static_cast<int32_t>(std::isnan(code) ? 0 : code));
  };
  return map_with_scales<float, Code>(real, encoding.dtype, encoding, store);
}

template <typename Code>
Tensor decode_from(const Tensor& codes, const Encoding& encoding) {
  return map_with_scales<Code, float>(codes, DType::f32, encoding, [](Code code, float scale, float zero) {
    return (static_cast<float>(code) - zero) * scale;
  });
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
  if (!encoding.is_affine()) return convert(real, encoding.dtype);
  const Tensor source = convert(real, DType::f32);
  if (is_integer(encoding.dtype) && element_size(encoding.dtype) == 1) return encode_as<uint8_t>(source, encoding);
  if (is_integer(encoding.dtype) && element_size(encoding.dtype) == 2) return encode_as<uint16_t>(source, encoding);
  return convert(map_with_scales<float, float>(source, DType::f32, encoding, encoder_for(encoding.dtype)),
                 encoding.dtype);
}

Tensor dequantize(const Tensor& codes, const Encoding& encoding) {
  if (!encoding.is_affine()) return convert(codes, DType::f32);
  if (codes.is_numeric() && is_integer(codes.dtype()) && element_size(codes.dtype()) == 1) {
    return value_range(codes.dtype()).first < 0 ? decode_from<int8_t>(codes, encoding)
                                                : decode_from<uint8_t>(codes, encoding);
  }
  return decode_from<float>(convert(codes, DType::f32), encoding);
}

Tensor round_trip(const Tensor& real, const Encoding& encoding) {
  if (!encoding.is_affine() || is_float(encoding.dtype)) return dequantize(quantize(real, encoding), encoding);
  const auto round = [encode = encoder_for(encoding.dtype)](float value, float scale, float zero) {
    return (encode(value, scale, zero) - zero) * scale;
  };
  return map_with_scales<float, float>(convert(real, DType::f32), DType::f32, encoding, round);
}

}  // namespace layerscope
