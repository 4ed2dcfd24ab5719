#include "quantize/encodings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "model/channels.h"
#include "tensor/convert.h"
#include "tensor/scale_runs.h"

namespace layerscope {
namespace {

// The product of two such scales is still a normal float32, as a bias's scale must be.
constexpr double smallest_scale = 1e-18;

double usable_scale(double scale, Scales scales) {
  scale = std::max(scale, smallest_scale);
  if (scales == Scales::power_of_two) scale = std::exp2(std::ceil(std::log2(scale)));
  return static_cast<float>(scale);
}

int64_t zero_point_for(double lowest, double scale, double highest_code) {
  return std::llround(std::clamp(-lowest / scale, 0.0, highest_code));
}

float finite_or_zero(float value) { return std::abs(value) <= std::numeric_limits<float>::max() ? value : 0; }

std::vector<ValueRange> channel_ranges(const Tensor& weights, std::optional<int64_t> axis) {
  const std::span<const float> values = weights.values<float>();
  if (!axis) return {finite_range(values)};
  const auto channels = static_cast<size_t>(split_at(weights.shape(), *axis).size);
  std::vector<float> lowest(channels);
  std::vector<float> highest(channels);
  const auto widen = [&](size_t first, size_t count, size_t channel, auto stride) {
    for (size_t i = 0; i < count; ++i) {
      const float value = finite_or_zero(values[first + i]);
      lowest[channel + i * stride] = std::min(lowest[channel + i * stride], value);
      highest[channel + i * stride] = std::max(highest[channel + i * stride], value);
    }
  };
  for_each_scale_run(weights.shape(), {.scale = std::vector<double>(channels), .axis = *axis}, widen);
  std::vector<ValueRange> ranges(channels);
  for (size_t i = 0; i < channels; ++i) ranges[i] = {lowest[i], highest[i]};
  return ranges;
}

}  // namespace

ValueRange finite_range(std::span<const float> values) {
  // Several running extremes side by side, which the compiler can vectorise.
  constexpr size_t lanes = 16;
  std::array<float, lanes> lowest{};
  std::array<float, lanes> highest{};
  const auto take = [&](size_t lane, float value) {
    const float finite = finite_or_zero(value);
    lowest[lane] = std::min(lowest[lane], finite);
    highest[lane] = std::max(highest[lane], finite);
  };
  size_t at = 0;
  for (; at + lanes <= values.size(); at += lanes) {
    for (size_t lane = 0; lane < lanes; ++lane) take(lane, values[at + lane]);
  }
  for (; at < values.size(); ++at) take(0, values[at]);
  return {std::ranges::min(lowest), std::ranges::max(highest)};
}

Encoding activation_encoding(ValueRange range, Precision precision, Scales scales) {
  if (precision == Precision::float16) return {.dtype = DType::f16};
  const bool wide = precision == Precision::int16;
  range = {std::min(range.min, 0.0), std::max(range.max, 0.0)};
  if (range.min == range.max) range.max = 1;  // Nothing but zeros was seen, so any range would do.
  if (scales != Scales::asymmetric && range.min < 0) {
    const DType dtype = wide ? DType::i16 : DType::i8;
    const auto [lowest_code, highest_code] = value_range(dtype);
    return Encoding::per_tensor(dtype,
                                usable_scale(std::max(range.min / lowest_code, range.max / highest_code), scales));
  }
  const DType dtype = wide ? DType::u16 : DType::u8;
  const double highest_code = value_range(dtype).second;
  const double scale = usable_scale((range.max - range.min) / highest_code, scales);
  return Encoding::per_tensor(dtype, scale, zero_point_for(range.min, scale, highest_code));
}

std::optional<int64_t> scale_axis(const Node& node, size_t slot, const Shape& shape) {
  // Integer kernels take scales along the columns of a single matrix only.
  return is(node, trait::multiplies_matrices) && shape.size() > 2 ? std::nullopt : weight_axis(node, slot, shape);
}

Encoding weight_encoding(const Tensor& weights, std::optional<int64_t> axis, const WeightRule& rule,
                         std::span<const double> least_scales) {
  if (rule.precision == Precision::float16) return {.dtype = DType::f16};
  if (rule.granularity == Granularity::per_tensor) axis.reset();
  const bool wide = rule.precision == Precision::int16;
  const bool asymmetric = rule.scales == Scales::asymmetric;
  Encoding encoding{.axis = axis.value_or(0)};
  encoding.dtype = asymmetric ? (wide ? DType::u16 : DType::u8) : (wide ? DType::i16 : DType::i8);
  const double highest_code = std::floor(value_range(encoding.dtype).second / (rule.seven_bits ? 2 : 1));

  const std::vector<ValueRange> ranges = channel_ranges(weights, axis);
  std::vector<double> floors(ranges.size());
  for (size_t i = 0; i < least_scales.size(); ++i) {
    floors[i % floors.size()] = std::max(floors[i % floors.size()], least_scales[i]);
  }
  for (size_t i = 0; i < ranges.size(); ++i) {
    const auto [lowest, highest] = ranges[i];
    // Integer convolutions take one zero point for all channels, so unsigned codes are centred.
    if (asymmetric && ranges.size() > 1) {
      const double middle = std::ceil(highest_code / 2);
      encoding.scale.push_back(
          usable_scale(std::max(std::max(highest, -lowest) / (middle - 1), floors[i]), rule.scales));
      encoding.zero_point.push_back(std::llround(middle));
      continue;
    }
    const double span = asymmetric ? highest - lowest : std::max(highest, -lowest);
    const double scale = usable_scale(std::max(span / highest_code, floors[i]), rule.scales);
    encoding.scale.push_back(scale);
    encoding.zero_point.push_back(asymmetric ? zero_point_for(lowest, scale, highest_code) : 0);
  }
  return encoding;
}

Tensor as_bias_vector(const Tensor& bias) {
  return bias.shape().size() == 2 && bias.shape()[0] == 1 ? bias.reshaped({bias.shape()[1]}) : bias;
}

std::vector<double> least_weight_scales(const Tensor& bias, double input_scale) {
  // Half of int32's range is left for the products.
  constexpr double largest_bias_code = 1 << 30;
  std::vector<double> scales = to_doubles(bias);
  for (double& scale : scales) scale = std::isfinite(scale) ? std::abs(scale) / (input_scale * largest_bias_code) : 0;
  return scales;
}

Encoding bias_encoding(size_t channels, double input_scale, const Encoding& weights) {
  Encoding encoding{.dtype = DType::i32, .axis = 0};
  for (size_t i = 0; i < (weights.is_per_tensor() ? 1 : channels); ++i) {
    encoding.scale.push_back(static_cast<float>(input_scale * weights.scale[i % weights.scale.size()]));
  }
  return encoding;
}

std::optional<Encoding> accumulator_encoding(const Tensor& bias, const Encoding& input, const Encoding& weights) {
  if (!input.is_per_tensor() || !is_integer(weights.dtype) || weights.block_size > 0 || bias.shape().size() != 1 ||
      bias.size() % weights.scale.size() != 0)
    return std::nullopt;
  const std::vector<double> least = least_weight_scales(bias, input.scale[0]);
  for (size_t c = 0; c < least.size(); ++c) {
    // A scale that was made to fit has since been rounded to float32.
    if (least[c] > weights.scale[c % weights.scale.size()] * (1 + 1e-6)) return std::nullopt;
  }
  return bias_encoding(bias.size(), input.scale[0], weights);
}

ProductEncodings product_encodings(const Node& node, const Tensor& weights, const Tensor* bias,
                                   const std::optional<Encoding>& input, const WeightRule& rule) {
  const std::optional<int64_t> axis = scale_axis(node, 1, weights.shape());
  const bool accumulates = bias != nullptr && input && input->is_per_tensor() && axis && bias->shape().size() == 1 &&
                           bias->shape()[0] % weights.shape()[*axis] == 0 && rule.precision != Precision::float16;
  if (!accumulates) return {weight_encoding(weights, axis, rule)};
  Encoding encoding = weight_encoding(weights, axis, rule, least_weight_scales(*bias, input->scale[0]));
  return {encoding, bias_encoding(bias->size(), input->scale[0], encoding)};
}

}  // namespace layerscope
