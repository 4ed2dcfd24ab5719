#pragma once

// Where tensors and weights hold their channels, and changes that act on each channel alone.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/operators.h"

namespace layerscope {

// Which axis of each tensor holds its channels, as the operators around it tell. Vectors and scalars have none.
std::map<std::string, int64_t> channel_axes(const Graph& graph, const ValueInfos& values);
// The axis of a node's constant input along which its output channels lie, if there is one.
std::optional<int64_t> weight_axis(const Node& node, size_t slot, const Shape& shape);
// How many channels a product with weights of this shape makes.
int64_t output_channels(const Node& product, const Shape& weights);
int64_t input_channels(const Node& product, const Shape& weights);
// True if a matrix product stores a row of weights for each output channel, where MatMul has a column.
bool transposes_weights(const Node& product);

// y = gain * x + offset, for each channel.
struct ChannelMap {
  std::vector<double> gain;
  std::vector<double> offset;

  explicit ChannelMap(size_t channels = 0) : gain(channels, 1), offset(channels, 0) {}
  // Appends a BatchNorm, or arithmetic with a constant for all channels or for each. False for any other step.
  bool append(const Node& step, const Constants& constants);
};

// A product's float32 weights, with each output channel multiplied by its gain.
Tensor scale_output_channels(const Node& product, const Tensor& weights, const std::vector<double>& gain);
// Likewise for the channels that it reads. A single gain stands for all.
Tensor scale_input_channels(const Node& product, const Tensor& weights, const std::vector<double>& gain);

}  // namespace layerscope
