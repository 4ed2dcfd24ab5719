// Convolutions, pools and resizes, which are channels first in ONNX.

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "formats/tflite/step.h"

namespace layerscope::tflite {
namespace {

constexpr Layout planes = Layout::channels_first;

// Each list is height, then width.
struct Window {
  schema::Padding padding = schema::Padding::VALID;
  Ints kernel;
  Ints strides;
  Ints dilations = {1, 1};

  int64_t reach(size_t axis) const {
    if (std::min({kernel[axis], strides[axis], dilations[axis]}) < 1) fail("its window has a size or stride below 1");
    return (kernel[axis] - 1) * dilations[axis] + 1;
  }
  // On both sides together. The odd one goes to the end.
  int64_t padding_for(size_t axis, int64_t size) const {
    const int64_t covered = reach(axis);
    if (padding == schema::Padding::VALID) return 0;
    return std::max<int64_t>(covered - (size % strides[axis] == 0 ? strides[axis] : size % strides[axis]), 0);
  }
};

Ints kernel_of(const Step& step) { return {step.operand(1).shape.at(1), step.operand(1).shape.at(2)}; }

Attributes window_attributes(const Step& step, const Window& window) {
  Attributes attributes = {{"kernel_shape", window.kernel}, {"strides", window.strides}};
  Ints pads(4);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t size = step.operand(0).shape.at(axis + 1);
    if (size < 0 && window.padding == schema::Padding::SAME && window.strides[axis] > 1) {
      attributes["auto_pad"] = std::string("SAME_UPPER");
      return attributes;
    }
    const int64_t total = window.padding_for(axis, std::max<int64_t>(size, 0));
    pads[axis] = total / 2;
    pads[axis + 2] = total - total / 2;
  }
  attributes["pads"] = pads;
  return attributes;
}

template <typename Options>
void write_convolution(Step& step, const Options& options, const Permutation& to_onnx, int64_t groups,
                       Rounding hybrid) {
  const Window window{
      options.padding, kernel_of(step), {options.stride_h, options.stride_w}, {options.dilation_h, options.dilation_w}};
  Attributes attributes = window_attributes(step, window);
  attributes["dilations"] = window.dilations;
  attributes["group"] = groups;
  std::vector<std::string> operands = {hybrid_input(step, step.input(0, planes), hybrid, ScaleFor::sample),
                                       step.builder.transposed(step.input(1), to_onnx, "oihw")};
  if (step.has(2)) operands.push_back(step.input(2));
  step.finish(step.activate(step.add("Conv", operands, attributes), options.activation), planes);
}

void write_conv(Step& step) {
  const std::optional<Encoding>& weights = step.operand(1).encoding;
  const int64_t groups = step.operand(0).shape.at(3) / std::max<int64_t>(step.operand(1).shape.at(3), 1);
  write_convolution(step, step.options<schema::Conv>(), to_channels_first, std::max<int64_t>(groups, 1),
                    weights && weights->scale.size() > 1 ? Rounding::asymmetric : Rounding::symmetric);
}

void write_depthwise_conv(Step& step) {
  const auto options = step.options<schema::DepthwiseConv>();
  const int64_t channels = step.operand(0).shape.at(3);  // LiteRT ignores the stated multiplier.
  const int64_t groups = channels > 0 ? channels : step.operand(1).shape.at(3) / std::max(options.multiplier, 1);
  write_convolution(step, options, {3, 0, 1, 2}, groups, Rounding::asymmetric);
}

// The padding is that of the convolution from the output back to the input.
std::string transposed_convolution(Step& step, const Window& window, size_t data_slot, size_t bias_slot) {
  Ints pads(4);
  Ints extra(2);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t reach = window.reach(axis);
    const bool is_known = step.operand(data_slot).shape.at(axis + 1) > 0 && step.outputs.at(0).shape.at(axis + 1) > 0;
    // Keras asks for these sizes, whose padding is the same for every input.
    const int64_t from = is_known ? step.operand(data_slot).shape[axis + 1] : 1;
    const int64_t usual = window.padding == schema::Padding::SAME ? stride : std::max(stride, reach);
    const int64_t to = is_known ? step.outputs[0].shape[axis + 1] : usual;
    pads[axis] = window.padding_for(axis, to) / 2;
    const int64_t surplus = (from - 1) * stride + reach - pads[axis] - to;
    pads[axis + 2] = std::max<int64_t>(surplus, 0);
    extra[axis] = std::max<int64_t>(-surplus, 0);
  }
  std::vector<std::string> operands = {
      hybrid_input(step, step.input(data_slot, planes), Rounding::asymmetric, ScaleFor::sample),
      step.builder.transposed(step.input(1), {3, 0, 1, 2}, "iohw")};
  if (step.has(bias_slot)) operands.push_back(step.input(bias_slot));
  return step.add(
      "ConvTranspose", operands,
      {{"kernel_shape", window.kernel}, {"strides", window.strides}, {"pads", pads}, {"output_padding", extra}});
}

void write_transpose_conv(Step& step) {
  const auto options = step.options<schema::TransposeConv>();
  const Window window{options.padding, kernel_of(step), {options.stride_h, options.stride_w}};
  step.finish(step.activate(transposed_convolution(step, window, 2, 3), options.activation), planes);
}

// MediaPipe's segmenters have this custom form. Its options are a C struct: padding (1 is SAME), then the strides.
void write_transpose_conv_with_bias(Step& step) {
  std::array<int32_t, 3> options{};
  if (step.custom_options().size() < sizeof(options)) fail("its options are missing");
  std::memcpy(options.data(), step.custom_options().data(), sizeof(options));
  const Window window{
      options[0] == 1 ? schema::Padding::SAME : schema::Padding::VALID, kernel_of(step), {options[2], options[1]}};
  step.finish(transposed_convolution(step, window, 0, 2), planes);
}

Rule pool_rule(const char* op) {
  const auto write = [op](Step& step) {
    const auto options = step.options<schema::Pool>();
    const Window window{options.padding, {options.height, options.width}, {options.stride_h, options.stride_w}};
    const std::string pooled = step.add(op, {step.input(0, planes)}, window_attributes(step, window));
    step.finish(step.activate(pooled, options.activation), planes);
  };
  return {write, 0};
}

// LiteRT's bilinear kernel for signed codes holds the step between pixels in 1024ths, so its positions drift where the
// step is no such number. Empty where they do not. A crop of the padded image has the same positions.
std::optional<std::string> drifting_resize(Step& step, bool align_corners, bool half_pixel) {
  constexpr int64_t one = 1024;
  const Value& image = step.operand(0);
  if (!image.encoding || (image.encoding->dtype != DType::i8 && image.encoding->dtype != DType::i16) ||
      !step.is_fixed(1))
    return std::nullopt;
  const Ints sizes = step.fixed_ints(1);
  Ints pads(8);
  std::vector<float> region(4);
  bool drifts = false;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t corner = align_corners && sizes.at(axis) > 1 ? 1 : 0;
    const int64_t from = image.shape.at(axis + 1) - corner;
    const int64_t to = sizes.at(axis) - corner;
    if (from < 0 || to < 1) return std::nullopt;
    const int64_t stride = (one * from + to / 2) / to;
    drifts = drifts || stride * to != one * from || (half_pixel && stride % 2 != 0);
    const int64_t pad = pads[axis + 2] = pads[axis + 6] = 2 + to / one;
    const int64_t first = pad * one + (half_pixel ? stride / 2 - one / 2 : 0);
    const auto whole = static_cast<double>((from + corner + 2 * pad - 1) * one);
    region[axis] = static_cast<double>(first) / whole;
    region[axis + 2] = static_cast<double>(first + (sizes[axis] - 1) * stride) / whole;
  }
  if (!drifts) return std::nullopt;
  Graph& graph = step.builder.network.graph;
  graph.notes.fact(
      "{}: in {}, LiteRT's integer kernel rounds the step between pixels to 1/1024, which shifts the image a little. "
      "This run does the same",
      graph.origin, step.name);
  Step padding = step.synthetic(image.name);
  const std::string padded =
      padding.add("Pad", {step.input(0, planes), padding.ints(pads)}, {{"mode", std::string("edge")}});
  const std::string corners = step.constant(Tensor::from({4}, region));
  return step.add("Resize", {padded, corners, "", step.int64s(1)},
                  {{"mode", std::string("linear")},
                   {"coordinate_transformation_mode", std::string("tf_crop_and_resize")},
                   {"axes", Ints{2, 3}}});
}

template <typename Table>
Rule resize_rule(const std::string& mode) {
  const auto write = [mode](Step& step) {
    const auto options = step.options<Table>();
    if (const auto drifting =
            mode == "linear" ? drifting_resize(step, options.align_corners, options.half_pixel) : std::nullopt)
      return step.finish(*drifting, planes);
    const std::string coordinates = options.half_pixel      ? "half_pixel"
                                    : options.align_corners ? "align_corners"
                                                            : "asymmetric";
    Attributes attributes = {{"mode", mode}, {"coordinate_transformation_mode", coordinates}, {"axes", Ints{2, 3}}};
    if (mode == "nearest")
      attributes["nearest_mode"] = std::string(coordinates == "asymmetric" ? "floor" : "round_prefer_ceil");
    step.finish(step.add("Resize", {step.input(0, planes), "", "", step.int64s(1)}, attributes), planes);
  };
  return {write, 0};
}

template <typename Table>
Rule block_rule(const char* op) {
  const auto write = [op](Step& step) {
    step.finish(step.add(op, {step.input(0, planes)}, {{"blocksize", int64_t{step.options<Table>().block}}}), planes);
  };
  return {write, 0};
}

void write_response_norm(Step& step) {
  const auto options = step.options<schema::ResponseNorm>();
  const int64_t size = 2 * int64_t{options.radius} + 1;
  const Attributes attributes = {{"size", size},
                                 {"alpha", options.alpha * static_cast<float>(size)},
                                 {"beta", options.beta},
                                 {"bias", options.bias}};
  step.finish(step.add("LRN", {step.input(0, planes)}, attributes), planes);
}

}  // namespace

Rules image_rules() {
  return {{"CONV_2D", {write_conv}},
          {"DEPTHWISE_CONV_2D", {write_depthwise_conv}},
          {"TRANSPOSE_CONV", {write_transpose_conv}},
          {"Convolution2DTransposeBias", {write_transpose_conv_with_bias}},
          {"MAX_POOL_2D", pool_rule("MaxPool")},
          {"AVERAGE_POOL_2D", pool_rule("AveragePool")},
          {"RESIZE_BILINEAR", resize_rule<schema::ResizeBilinear>("linear")},
          {"RESIZE_NEAREST_NEIGHBOR", resize_rule<schema::ResizeNearest>("nearest")},
          {"SPACE_TO_DEPTH", block_rule<schema::SpaceToDepth>("SpaceToDepth")},
          {"DEPTH_TO_SPACE", block_rule<schema::DepthToSpace>("DepthToSpace")},
          {"LOCAL_RESPONSE_NORMALIZATION", {write_response_norm}}};
}

}  // namespace layerscope::tflite
