#pragma once

#include <optional>
#include <span>

#include "hardware/profile.h"
#include "model/graph.h"
#include "stats/figures.h"
#include "tensor/encoding.h"

namespace layerscope {

// The lowest and highest finite values, widened to take in 0, which every encoding must hold exactly.
ValueRange finite_range(std::span<const float> values);

// The finest encoding that covers `range`. It is unsigned, unless it is symmetric and the range has negative values.
Encoding activation_encoding(ValueRange range, Precision precision, Scales scales);

struct WeightRule {
  Precision precision = Precision::int8;
  Scales scales = Scales::symmetric;
  Granularity granularity = Granularity::per_channel;
  bool seven_bits = false;  // Leaves room for kernels that add two 8-bit products in 16 bits.
};

// The axis along which a constant input gets a scale for each channel, if it can.
std::optional<int64_t> scale_axis(const Node& node, size_t slot, const Shape& shape);
// `least_scales` holds a floor for each output channel, or nothing.
Encoding weight_encoding(const Tensor& weights, std::optional<int64_t> axis, const WeightRule& rule,
                         std::span<const double> least_scales = {});

// A Gemm's bias of shape 1 x N as a vector, which means the same. Others stay as they are.
Tensor as_bias_vector(const Tensor& bias);
// For each channel, the smallest weight scale at which its bias fits the accumulator.
std::vector<double> least_weight_scales(const Tensor& bias, double input_scale);
// An accumulator's: int32, in steps of the input's scale times the weights'.
Encoding bias_encoding(size_t channels, double input_scale, const Encoding& weights);

// The same for a bias beside weights whose encoding is given. Empty if the accumulator cannot hold it so.
std::optional<Encoding> accumulator_encoding(const Tensor& bias, const Encoding& input, const Encoding& weights);

// How a product's weights and bias are stored.
struct ProductEncodings {
  Encoding weights;
  std::optional<Encoding> bias;  // Empty where the bias stays in float.
};
// `bias` may be null. It is held in the accumulator's encoding where the node's input has one scale.
ProductEncodings product_encodings(const Node& node, const Tensor& weights, const Tensor* bias,
                                   const std::optional<Encoding>& input, const WeightRule& rule);

}  // namespace layerscope
