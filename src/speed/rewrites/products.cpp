// Other forms of convolutions and matrix products. Their new weights are the old ones and zeros.

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/integers.h"
#include "speed/rewrites/builder.h"
#include "tensor/convert.h"

namespace layerscope::speed {
namespace {

using Words = std::optional<std::string>;
using Index = std::array<int64_t, 4>;

// New weights, in which `place` says where each old one goes.
template <typename Place>
Tensor scattered(const Tensor& weights, const Shape& shape, Place place) {
  std::vector<float> values(element_count(shape));
  const Shape& old = weights.shape();
  int64_t flat = 0;
  for (const float value : weights.values<float>()) {
    const Index at = place(
        Index{flat / old[3] / old[2] / old[1], flat / old[3] / old[2] % old[1], flat / old[3] % old[2], flat % old[3]});
    values.at(((at[0] * shape[1] + at[1]) * shape[2] + at[2]) * shape[3] + at[3]) = value;
    ++flat;
  }
  return Tensor::from(shape, values);
}

// A two-dimensional Conv or ConvTranspose with constant weights.
struct Convolution {
  static std::optional<Convolution> of(const Node& node, const Builder& build, const char* op) {
    const Tensor* weights = build.weights(1);
    if (node.op != op || weights == nullptr || weights->shape().size() != 4) return std::nullopt;
    Convolution conv{build.input(0),
                     *weights,
                     node.input(2),
                     build.model().shape(node.outputs[0]),
                     node.get<Ints>("strides", {1, 1}),
                     node.get<Ints>("dilations", {1, 1}),
                     node.get<Ints>("pads", {0, 0, 0, 0}),
                     node.get<int64_t>("group", 1)};
    const std::string automatic = node.get<std::string>("auto_pad", "NOTSET");
    if (!automatic.starts_with("SAME") && !node.attributes.contains("output_shape")) return conv;
    const bool is_transposed = node.op == "ConvTranspose";
    for (const size_t i : {0, 1}) {
      const int64_t few = is_transposed ? conv.x.shape[2 + i] : conv.result[2 + i];
      const int64_t many = is_transposed ? conv.result[2 + i] : conv.x.shape[2 + i];
      const int64_t extra = node.get<Ints>("output_padding", {0, 0})[i];
      const int64_t total = std::max<int64_t>(0, (few - 1) * conv.strides[i] + conv.reach(i) + extra - many);
      conv.pads[i] = automatic == "SAME_UPPER" ? total / 2 : total - total / 2;
      conv.pads[2 + i] = total - conv.pads[i];
    }
    return conv;
  }

  int64_t reach(size_t axis) const { return (weights.shape()[2 + axis] - 1) * dilations[axis] + 1; }
  Value write(Builder& build) const {
    return build.add("Conv", {x.name, build.constant(weights), bias}, result,
                     {{"kernel_shape", Ints{weights.shape()[2], weights.shape()[3]}},
                      {"strides", strides},
                      {"dilations", dilations},
                      {"pads", pads},
                      {"group", groups}});
  }

  Value x;
  Tensor weights;
  std::string bias;
  Shape result;
  Ints strides = {1, 1};
  Ints dilations = {1, 1};
  Ints pads = {0, 0, 0, 0};
  int64_t groups = 1;
};

Words stride_as_space_to_depth(const Node& node, Builder& build) {
  const auto conv = Convolution::of(node, build, "Conv");
  if (!conv || conv->groups != 1 || conv->strides[0] != conv->strides[1] || conv->strides[0] == 1) return std::nullopt;
  const int64_t block = conv->strides[0];
  const int64_t channels = conv->x.shape[1];
  Convolution plain{conv->x, {}, conv->bias, conv->result};
  Ints shift(2);
  Shape kernel{conv->result[1], channels * block * block, 0, 0};
  for (const size_t i : {0, 1}) {
    const int64_t blocks = divide_up(conv->x.shape[2 + i], block);
    plain.x.shape[2 + i] = blocks;
    plain.pads[i] = divide_up(conv->pads[i], block);
    shift[i] = plain.pads[i] * block - conv->pads[i];
    kernel[2 + i] = divide_up(shift[i] + conv->reach(i), block);
    const int64_t inside = plain.pads[i] + blocks - kernel[2 + i] + 1;
    plain.pads[2 + i] = std::max<int64_t>(0, conv->result[2 + i] - inside);
    plain.result[2 + i] = inside + plain.pads[2 + i];
  }
  const Ints missing{
      0, 0, 0, 0, 0, 0, plain.x.shape[2] * block - conv->x.shape[2], plain.x.shape[3] * block - conv->x.shape[3]};
  if (std::ranges::max(missing) > 0) plain.x.name = build.add("Pad", {conv->x.name, build.ints(missing)}, {}).name;
  plain.x = build.add("SpaceToDepth", {plain.x.name}, plain.x.shape, {{"blocksize", block}});
  plain.weights = scattered(conv->weights, kernel, [&](Index at) {
    const int64_t y = at[2] * conv->dilations[0] + shift[0];
    const int64_t x = at[3] * conv->dilations[1] + shift[1];
    return Index{at[0], (y % block * block + x % block) * channels + at[1], y / block, x / block};
  });
  build.finish(build.slice(build.slice(plain.write(build), 2, 0, conv->result[2]), 3, 0, conv->result[3]));
  return "A SpaceToDepth and a Conv without a stride";
}

Words stride_as_pool(const Node& node, Builder& build) {
  auto conv = Convolution::of(node, build, "Conv");
  if (!conv || std::ranges::max(conv->strides) == 1) return std::nullopt;
  const Ints strides = std::exchange(conv->strides, {1, 1});
  const Value all = conv->write(build);
  build.finish(build.add("MaxPool", {all.name}, conv->result, {{"kernel_shape", Ints{1, 1}}, {"strides", strides}}));
  return "A Conv without a stride, and a 1x1 MaxPool with it";
}

Words kernel_made_square(const Node& node, Builder& build) {
  auto conv = Convolution::of(node, build, "Conv");
  if (!conv) return std::nullopt;
  const Shape old = conv->weights.shape();
  const int64_t side = std::max({conv->reach(0), conv->reach(1), int64_t{3}}) | 1;
  if (old[2] == side && old[3] == side) return std::nullopt;
  const Ints before{(side - conv->reach(0)) / 2, (side - conv->reach(1)) / 2};
  for (const size_t i : {0, 1}) {
    conv->pads[i] += before[i];
    conv->pads[2 + i] += side - conv->reach(i) - before[i];
  }
  const Ints dilations = std::exchange(conv->dilations, {1, 1});
  conv->weights = scattered(conv->weights, {old[0], old[1], side, side}, [&](Index at) {
    return Index{at[0], at[1], at[2] * dilations[0] + before[0], at[3] * dilations[1] + before[1]};
  });
  build.finish(conv->write(build));
  return fmt::format("A {0}x{0} kernel, filled with zeros", side);
}

Words groups_joined(const Node& node, Builder& build) {
  auto conv = Convolution::of(node, build, "Conv");
  if (!conv || conv->groups == 1) return std::nullopt;
  const Shape old = conv->weights.shape();
  const int64_t groups = std::exchange(conv->groups, 1);
  conv->weights = scattered(conv->weights, {old[0], old[1] * groups, old[2], old[3]}, [&](Index at) {
    return Index{at[0], at[0] / (old[0] / groups) * old[1] + at[1], at[2], at[3]};
  });
  build.finish(conv->write(build));
  return "A Conv without groups, filled with zeros";
}

// Each phase of the stride is a Conv of its own, and their results interleave.
Words transposed_as_conv(const Node& node, Builder& build) {
  const auto conv = Convolution::of(node, build, "ConvTranspose");
  const Tensor* bias = build.weights(2);
  if (!conv || (bias == nullptr && !conv->bias.empty())) return std::nullopt;
  const Ints& strides = conv->strides;
  const int64_t batch = conv->result[0];
  const int64_t channels = conv->result[1];
  const int64_t phases = strides[0] * strides[1];
  Convolution plain{conv->x, {}, "", {batch, phases * channels, 0, 0}};
  Shape kernel{phases * channels, conv->x.shape[1], 0, 0};
  Ints skipped(2);
  for (const size_t i : {0, 1}) {
    kernel[2 + i] = divide_up(conv->reach(i), strides[i]);
    const int64_t first = std::min(conv->pads[i] / strides[i], kernel[2 + i] - 1);
    const int64_t end = std::max(divide_up(conv->pads[i] + conv->result[2 + i], strides[i]), conv->x.shape[2 + i]);
    plain.pads[i] = kernel[2 + i] - 1 - first;
    plain.pads[2 + i] = end - conv->x.shape[2 + i];
    plain.result[2 + i] = end - first;
    skipped[i] = conv->pads[i] - first * strides[i];
  }
  const Shape& old = conv->weights.shape();
  plain.weights = scattered(conv->weights, kernel, [&](Index at) {
    const int64_t y = at[2] * conv->dilations[0];
    const int64_t x = at[3] * conv->dilations[1];
    const int64_t channel = at[0] / (old[0] / conv->groups) * old[1] + at[1];
    return Index{(y % strides[0] * strides[1] + x % strides[1]) * channels + channel, at[0],
                 kernel[2] - 1 - y / strides[0], kernel[3] - 1 - x / strides[1]};
  });
  if (bias != nullptr) {
    std::vector<float> repeated;
    for (int64_t i = 0; i < phases; ++i) std::ranges::copy(bias->values<float>(), std::back_inserter(repeated));
    plain.bias = build.constant(Tensor::from({phases * channels}, repeated));
  }
  Value result = plain.write(build);
  const Shape woven{batch, channels, plain.result[2] * strides[0], plain.result[3] * strides[1]};
  if (strides[0] == strides[1] && phases > 1) {
    result = build.add("DepthToSpace", {result.name}, woven, {{"blocksize", strides[0]}});
  } else {
    result = build.reshape(result, {batch, strides[0], strides[1], channels, plain.result[2], plain.result[3]});
    result = build.reshape(build.transpose(result, {0, 3, 4, 1, 5, 2}), woven);
  }
  build.finish(build.slice(build.slice(result, 2, skipped[0], conv->result[2]), 3, skipped[1], conv->result[3]));
  return "A Conv for all phases of the stride, interleaved";
}

Words product_as_conv(const Node& node, Builder& build) {
  const Tensor* weights = build.weights(1);
  const bool is_gemm = node.op == "Gemm";
  if ((!is_gemm && node.op != "MatMul") || weights == nullptr || weights->shape().size() != 2) return std::nullopt;
  const Tensor rows = node.get<int64_t>("transB", 0) != 0 ? *weights : transpose(*weights, {1, 0});
  const int64_t outputs = rows.shape()[0];
  const int64_t depth = rows.shape()[1];
  const int64_t count = element_count(build.input(0).shape) / depth;
  Value x = build.input(0);
  if (node.get<int64_t>("transA", 0) == 0) x = build.transpose(build.reshape(x, {count, depth}), {1, 0});
  const float alpha = node.get("alpha", 1.0F);
  const float beta = node.get("beta", 1.0F);
  const Convolution conv{
      build.reshape(x, {1, depth, 1, count}), rows.reshaped({outputs, depth, 1, 1}), "", {1, outputs, 1, count}};
  Value result = build.transpose(build.reshape(conv.write(build), {outputs, count}), {1, 0});
  if (alpha != 1) result = build.apply("Mul", result, build.number(alpha));
  if (!node.input(2).empty()) {
    const Value addend = beta == 1 ? build.input(2) : build.apply("Mul", build.input(2), build.number(beta));
    result = build.apply("Add", result, addend.name);
  }
  build.finish(result);
  return "A 1x1 Conv";
}

}  // namespace

std::vector<Rule> product_rules() {
  return {stride_as_space_to_depth, stride_as_pool, kernel_made_square, groups_joined,
          transposed_as_conv,       product_as_conv};
}

}  // namespace layerscope::speed
