// Operators that take parts of a tensor.

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "formats/tflite/step.h"

namespace layerscope::tflite {
namespace {

// An input's numbers, with those that `forced` lists by position replaced.
std::string with_entries(Step& step, size_t slot, size_t count, const std::map<size_t, int64_t>& forced) {
  Ints values = step.is_fixed(slot) ? step.fixed_ints(slot) : Ints(count);
  Tensor is_forced = Tensor::zeros(DType::boolean, {static_cast<int64_t>(count)});
  for (const auto& [index, value] : forced) {
    values.at(index) = value;
    is_forced.mutable_values<uint8_t>()[index] = 1;
  }
  if (step.is_fixed(slot)) return step.ints(values);
  return step.add("Where", {step.constant(is_forced), step.ints(values), step.int64s(slot)});
}

// Each entry of the bounds is a slice, an index, a new axis or an ellipsis, as in NumPy. The new axes are added
// first, and the ellipsis is a whole slice of an axis that is set aside for it, so entries and axes correspond.
void write_strided_slice(Step& step) {
  const auto options = step.options<schema::StridedSlice>();
  if (options.end_is_offset) fail("its ends are offsets, which layerscope does not read");
  const Ints strides = step.fixed_ints(3);
  const size_t count = strides.size();
  const auto is_set = [](uint32_t mask, size_t entry) { return entry < 32 && ((mask >> entry) & 1U) != 0; };
  int64_t rank = step.rank();
  for (size_t entry = 0; entry < count; ++entry) {
    rank += is_set(options.new_axis_mask | options.ellipsis_mask, entry) ? 1 : 0;
  }
  const bool keeps_rank = rank == step.rank() && options.shrink_mask == 0;
  const Layout layout = keeps_rank ? step.operand(0).layout : Layout::as_in_file;
  std::map<size_t, int64_t> begins;
  std::map<size_t, int64_t> ends;
  Ints axes;
  Ints added;
  Ints dropped;
  int64_t skipped = 0;  // The axes that the ellipsis stands for.
  for (size_t entry = 0; entry < count; ++entry) {
    const bool is_ellipsis = is_set(options.ellipsis_mask, entry);
    const bool is_new = is_ellipsis || is_set(options.new_axis_mask, entry);
    const int64_t axis = Step::axis_in(layout, static_cast<int64_t>(entry) + skipped, rank);
    axes.push_back(axis);
    if (is_new) added.push_back(axis);
    if (is_ellipsis) skipped = rank - static_cast<int64_t>(count);
    if (is_new || is_set(options.begin_mask, entry)) begins[entry] = strides[entry] > 0 ? 0 : -1;
    if (is_new || is_set(options.end_mask, entry))
      ends[entry] = strides[entry] > 0 ? after_any_index : before_any_index;
    if (is_ellipsis || (!is_new && is_set(options.shrink_mask, entry))) dropped.push_back(axis);
    if (!is_new && is_set(options.shrink_mask, entry) && step.is_fixed(1)) {
      const int64_t index = begins.contains(entry) ? begins[entry] : step.fixed_ints(1).at(entry);
      ends[entry] = index == -1 ? after_any_index : index + 1;
    }
  }
  std::string result = step.input(0, layout);
  if (!added.empty()) result = step.add("Unsqueeze", {result, step.ints(added)});
  result = step.add("Slice", {result, with_entries(step, 1, count, begins), with_entries(step, 2, count, ends),
                              step.ints(axes), step.ints(strides)});
  if (!dropped.empty()) result = step.add("Squeeze", {result, step.ints(dropped)});
  step.finish(result, layout);
}

// A size of -1 takes the rest.
void write_slice(Step& step) {
  const Layout layout = step.operand(0).layout;
  Ints axes;
  for (int64_t axis = 0; axis < step.rank(); ++axis) axes.push_back(Step::axis_in(layout, axis, step.rank()));
  const std::string begins = step.int64s(1);
  std::string ends;
  if (step.is_fixed(1) && step.is_fixed(2)) {
    Ints sizes = step.fixed_ints(2);
    for (size_t i = 0; i < sizes.size(); ++i)
      sizes[i] = sizes[i] < 0 ? after_any_index : sizes[i] + step.fixed_ints(1).at(i);
    ends = step.ints(sizes);
  } else {
    const std::string sizes = step.int64s(2);
    ends = step.add("Where", {step.add("Less", {sizes, step.ints({0})}), step.ints({after_any_index}),
                              step.add("Add", {begins, sizes})});
  }
  step.finish(step.add("Slice", {step.operand(0).name, begins, ends, step.ints(axes)}), layout);
}

void write_reverse(Step& step) {
  const Layout layout = step.operand(0).layout;
  Ints axes = step.fixed_ints(1);
  for (int64_t& axis : axes) axis = Step::axis_in(layout, axis, step.rank());
  const std::string back = step.ints(Ints(axes.size(), -1));
  step.finish(step.add("Slice", {step.operand(0).name, back, step.ints(Ints(axes.size(), before_any_index)),
                                 step.ints(axes), back}),
              layout);
}

// Without sizes, the parts are equal.
void write_parts(Step& step, size_t slot, int64_t axis, const Ints& sizes) {
  const Layout layout = step.operand(slot).layout;
  std::vector<std::string> operands = {step.operand(slot).name};
  Attributes attributes = {{"axis", Step::axis_in(layout, axis, step.rank(slot))}};
  if (sizes.empty()) {
    attributes["num_outputs"] = std::ssize(step.outputs);
  } else {
    operands.push_back(step.ints(sizes));
  }
  const std::vector<std::string> parts = step.add_with_outputs(step.outputs.size(), "Split", operands, attributes);
  for (size_t part = 0; part < parts.size(); ++part) step.finish(parts[part], layout, part);
}

void write_split_by_sizes(Step& step) {
  const int64_t axis = Step::axis_in(Layout::as_in_file, step.fixed_ints(2).at(0), step.rank());
  Ints sizes = step.fixed_ints(1);
  if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) {
    if (step.operand(0).shape[axis] < 0) fail("layerscope reads a part of size -1 only along an axis of fixed size");
    *rest = step.operand(0).shape[axis] - 1 - std::reduce(sizes.begin(), sizes.end());
  }
  write_parts(step, 0, axis, sizes);
}

void write_unpack(Step& step) {
  const int64_t axis = step.options<schema::Unpack>().axis;
  for (size_t part = 0; part < step.outputs.size(); ++part) {
    const std::string index = step.scalar(static_cast<double>(part), DType::i64);
    step.finish(step.add("Gather", {step.input(0), index}, {{"axis", axis}}), Layout::as_in_file, part);
  }
}

void write_gather(Step& step) {
  const auto options = step.options<schema::Gather>();
  const int64_t batch_axes = options.batch_axes + (options.batch_axes < 0 ? step.rank(1) : 0);
  const Layout layout = step.rank(1) == 1 && batch_axes == 0 ? step.operand(0).layout : Layout::as_in_file;
  const int64_t axis = Step::axis_in(layout, options.axis, step.rank());
  if (batch_axes == 0)
    return step.finish(step.add("Gather", {step.input(0, layout), step.input(1)}, {{"axis", axis}}), layout);
  if (axis != batch_axes) fail("layerscope reads a batched gather only along the axis after the batch's");
  step.finish(step.add("GatherND", {step.input(0), step.add("Unsqueeze", {step.int64s(1), step.ints({-1})})},
                       {{"batch_dims", batch_axes}}));
}

}  // namespace

Rules slice_rules() {
  return {
      {"STRIDED_SLICE", {write_strided_slice, 0}},
      {"SLICE", {write_slice, 0}},
      {"REVERSE_V2", {write_reverse, 0}},
      {"SPLIT", {[](Step& step) { write_parts(step, 1, step.fixed_ints(0).at(0), {}); }, 1}},
      {"SPLIT_V", {write_split_by_sizes, 0}},
      {"UNPACK", {write_unpack, 0}},
      {"GATHER", {write_gather, 0}},
      {"GATHER_ND", {[](Step& step) { step.finish(step.add("GatherND", {step.input(0), step.int64s(1)})); }, 0}},
      {"EMBEDDING_LOOKUP", {[](Step& step) { step.finish(step.add("Gather", {step.input(1), step.input(0)})); }, 1}},
  };
}

}  // namespace layerscope::tflite
