// Operators that rearrange, join and pad tensors, or make them from sizes.

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "formats/tflite/step.h"
#include "tensor/convert.h"

namespace layerscope::tflite {
namespace {

// A single pixel or a single channel has the same order of elements in both layouts.
std::string in_file_order(Step& step) {
  const Value& value = step.operand(0);
  const Shape& shape = value.shape;
  const bool is_alike = shape.size() == 4 && (shape[3] == 1 || (shape[1] == 1 && shape[2] == 1));
  return is_alike ? value.name : step.input(0);
}

void write_reshape(Step& step) {
  const std::vector<int32_t> stated = step.options<schema::Reshape>().shape;
  Ints sizes(stated.begin(), stated.end());
  if (sizes == Ints{0}) sizes.clear();  // How old files spell a scalar.
  const std::string shape = step.has(1) && step.rank(1) == 1 ? step.int64s(1) : step.ints(sizes);
  step.finish(step.add("Reshape", {in_file_order(step), shape}));
}

void write_squeeze(Step& step) {
  const std::vector<int32_t> axes = step.options<schema::Squeeze>().axes;
  std::vector<std::string> operands = {step.input(0)};
  if (!axes.empty()) operands.push_back(step.ints({axes.begin(), axes.end()}));
  step.finish(step.add("Squeeze", operands));
}

void write_expand_dims(Step& step) {
  step.finish(step.add("Unsqueeze", {step.input(0), step.ints(step.fixed_ints(1))}));
}

// Converters from ONNX transpose around their convolutions, which here undoes itself.
void write_transpose(Step& step) {
  const Value& source = step.operand(0);
  Permutation order = step.fixed_ints(1);
  for (int64_t& axis : order) axis = Step::axis_in(source.layout, axis, step.rank());
  if (std::ranges::is_sorted(order)) return step.finish(source.name);
  if (order == inverse(to_channels_first)) return step.finish(source.name, Layout::channels_first);
  step.finish(step.add("Transpose", {source.name}, {{"perm", order}}));
}

// Only uint8 inputs are rescaled. LiteRT refuses the others unless they have the output's encoding.
void write_concatenation(Step& step) {
  const auto options = step.options<schema::Concatenation>();
  const Layout layout = step.shared_layout();
  const std::string joined =
      step.add("Concat", step.all_inputs(layout), {{"axis", Step::axis_in(layout, options.axis, step.rank())}});
  step.finish(step.activate(joined, options.activation), layout);
}

void write_pack(Step& step) {
  const int64_t axis = Step::axis_in(Layout::as_in_file, step.options<schema::Stack>().axis, step.rank() + 1);
  std::vector<std::string> parts = step.all_inputs(Layout::as_in_file);
  for (std::string& part : parts) part = step.add("Unsqueeze", {part, step.ints({axis})});
  step.finish(step.add("Concat", parts, {{"axis", axis}}));
}

// The file has a row for each axis; ONNX has all the beginnings, then all the ends.
std::string pads_in(Step& step, Layout layout) {
  if (!step.is_fixed(1)) return step.add("Reshape", {step.add("Transpose", {step.int64s(1)}), step.ints({-1})});
  const Ints rows = step.fixed_ints(1);
  Ints pads(2 * step.rank());
  for (int64_t axis = 0; axis < step.rank(); ++axis) {
    const int64_t place = Step::axis_in(layout, axis, step.rank());
    pads[place] = rows.at(2 * axis);
    pads[place + step.rank()] = rows.at(2 * axis + 1);
  }
  return step.ints(pads);
}

void write_pad(Step& step) {
  const Layout layout = step.is_fixed(1) ? step.operand(0).layout : Layout::as_in_file;
  std::vector<std::string> operands = {step.input(0, layout), pads_in(step, layout)};
  if (step.has(2)) {
    operands.push_back(step.input(2));
  } else if (const double zero = step.before_misreading(0); zero != 0) {
    operands.push_back(step.scalar(zero));
  }
  step.finish(step.add("Pad", operands), layout);
}

void write_mirror_pad(Step& step) {
  const Layout layout = step.operand(0).layout;
  const Ints rows = step.fixed_ints(1);
  std::string result = step.operand(0).name;
  if (!step.options<schema::MirrorPad>().repeats_edge) {
    return step.finish(step.add("Pad", {result, pads_in(step, layout)}, {{"mode", std::string("reflect")}}), layout);
  }
  // ONNX has no such mode.
  for (int64_t axis = 0; axis < step.rank(); ++axis) {
    const int64_t place = Step::axis_in(layout, axis, step.rank());
    const auto backwards = [&](int64_t first, int64_t end) {
      return step.add("Slice", {result, step.ints({first}), step.ints({end}), step.ints({place}), step.ints({-1})});
    };
    std::vector<std::string> parts = {result};
    if (rows.at(2 * axis) > 0) parts.insert(parts.begin(), backwards(rows[2 * axis] - 1, before_any_index));
    if (rows.at(2 * axis + 1) > 0) parts.push_back(backwards(-1, -1 - rows[2 * axis + 1]));
    if (parts.size() > 1) result = step.add("Concat", parts, {{"axis", place}});
  }
  step.finish(result, layout);
}

// Old converters spell a dilated convolution with these two. Both see a batch as blocks, rows, columns and channels.
struct Blocks {
  Ints sizes;    // Rows and columns of a block.
  Ints margins;  // Top, bottom, left and right.
  Shape image;   // The input's.

  explicit Blocks(const Step& step)
      : sizes(step.fixed_ints(1)), margins(step.fixed_ints(2)), image(step.operand(0).shape) {
    if (image.size() == 3) image.insert(image.begin() + 2, 1);
    sizes.resize(2, 1);
    margins.resize(4);
    if (image.size() != 4 || std::min({image[1], image[2], image[3], sizes[0], sizes[1]}) < 1) {
      fail("layerscope reads this operator only for a fixed height, width and depth");
    }
  }
};

std::string blocks_reshaped(Step& step, const std::string& tensor, Ints shape) {
  if (step.rank() == 3) shape.erase(shape.begin() + 2);
  return step.add("Reshape", {tensor, step.ints(shape)});
}

void write_space_to_batch(Step& step) {
  const auto [sizes, margins, image] = Blocks(step);
  const int64_t rows = (image[1] + margins[0] + margins[1]) / sizes[0];
  const int64_t columns = (image[2] + margins[2] + margins[3]) / sizes[1];
  const Ints pads = step.rank() == 3 ? Ints{0, margins[0], 0, 0, margins[1], 0}
                                     : Ints{0, margins[0], margins[2], 0, 0, margins[1], margins[3], 0};
  std::string result = step.add("Pad", {step.input(0), step.ints(pads)});
  result = step.add("Reshape", {result, step.ints({-1, rows, sizes[0], columns, sizes[1], image[3]})});
  result = step.add("Transpose", {result}, {{"perm", Ints{2, 4, 0, 1, 3, 5}}});
  step.finish(blocks_reshaped(step, result, {-1, rows, columns, image[3]}));
}

void write_batch_to_space(Step& step) {
  const auto [sizes, margins, image] = Blocks(step);
  const int64_t rows = image[1] * sizes[0];
  const int64_t columns = image[2] * sizes[1];
  std::string result =
      step.add("Reshape", {step.input(0), step.ints({sizes[0], sizes[1], -1, image[1], image[2], image[3]})});
  result = step.add("Transpose", {result}, {{"perm", Ints{2, 3, 0, 4, 1, 5}}});
  result = blocks_reshaped(step, result, {-1, rows, columns, image[3]});
  const int64_t last = step.rank() == 3 ? image[3] : columns - margins[3];
  step.finish(step.add(
      "Slice", {result, step.ints({margins[0], margins[2]}), step.ints({rows - margins[1], last}), step.ints({1, 2})}));
}

void write_shape(Step& step) {
  std::string sizes = step.add("Shape", {step.operand(0).name});
  if (step.operand(0).layout == Layout::channels_first)
    sizes = step.add("Gather", {sizes, step.ints(inverse(to_channels_first))});
  step.finish(step.cast(sizes, step.outputs.at(0).dtype));
}

void write_zeros_like(Step& step) {
  const Value& like = step.operand(0);
  step.finish(step.add("Expand", {step.scalar(0, like.dtype), step.add("Shape", {like.name})}), like.layout);
}

void write_one_hot(Step& step) {
  const int64_t axis = Step::axis_in(Layout::as_in_file, step.options<schema::OneHot>().axis, step.rank() + 1);
  Ints along(step.rank() + 1, 1);
  along[axis] = -1;
  const std::string classes =
      step.add("Range", {step.scalar(0, DType::i64), step.int64s(1), step.scalar(1, DType::i64)});
  const std::string is_hot = step.add("Equal", {step.add("Unsqueeze", {step.int64s(0), step.ints({axis})}),
                                                step.add("Reshape", {classes, step.ints(along)})});
  step.finish(step.add("Where", {is_hot, step.input(2), step.input(3)}));
}

}  // namespace

Rules shape_rules() {
  return {
      {"RESHAPE", {write_reshape, 0}},
      {"SQUEEZE", {write_squeeze, 0}},
      {"EXPAND_DIMS", {write_expand_dims, 0}},
      {"TRANSPOSE", {write_transpose, 0}},
      {"CONCATENATION", {write_concatenation}},
      {"PACK", {write_pack}},
      {"PAD", {write_pad, 0}},
      {"PADV2", {write_pad, 0}},
      {"MIRROR_PAD", {write_mirror_pad, 0}},
      {"SPACE_TO_BATCH_ND", {write_space_to_batch, 0}},
      {"BATCH_TO_SPACE_ND", {write_batch_to_space, 0}},
      {"TILE", {[](Step& step) { step.finish(step.add("Tile", {step.input(0), step.int64s(1)})); }, 0}},
      {"BROADCAST_TO", {[](Step& step) { step.finish(step.add("Expand", {step.input(0), step.int64s(1)})); }, 0}},
      {"FILL", {[](Step& step) { step.finish(step.add("Expand", {step.input(1), step.int64s(0)})); }, 1}},
      {"RANGE", {[](Step& step) { step.finish(step.add("Range", step.all_inputs(Layout::as_in_file))); }}},
      {"RANK", {[](Step& step) { step.finish(step.scalar(static_cast<double>(step.rank()), DType::i32)); }}},
      {"WHERE", {[](Step& step) { step.finish(step.add("Transpose", {step.add("NonZero", {step.input(0)})})); }}},
      {"SHAPE", {write_shape}},
      {"ZEROS_LIKE", {write_zeros_like}},
      {"ONE_HOT", {write_one_hot}},
  };
}

}  // namespace layerscope::tflite
