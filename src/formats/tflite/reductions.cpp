// Operators that combine the elements along some axes.

#include <algorithm>
#include <set>

#include "formats/tflite/step.h"

namespace layerscope::tflite {
namespace {

int64_t last_axis(const Step& step) { return Step::axis_in(step.operand(0).layout, -1, step.rank()); }

// Dropping axes of a channels-first tensor leaves the others in the file's order, if its channels or its plane go.
Layout layout_for_reducing(const Step& step, const Ints& axes, bool keeps_rank) {
  const auto goes = [&](int64_t axis) {
    return std::ranges::count(axes, axis) + std::ranges::count(axes, axis - 4) > 0;
  };
  return keeps_rank || goes(3) || (goes(1) && goes(2)) ? step.operand(0).layout : Layout::as_in_file;
}

Rule reduction(const std::string& op, std::optional<size_t> copied_input = {}) {
  const auto write = [op](Step& step) {
    const bool keeps_rank = step.options<schema::Reducer>().keeps_rank;
    const Ints stated = step.fixed_ints(1);
    const Layout layout = layout_for_reducing(step, stated, keeps_rank);
    std::set<int64_t> axes;
    for (const int64_t axis : stated) axes.insert(Step::axis_in(layout, axis, std::max<int64_t>(step.rank(), 1)));
    std::string result = step.input(0, layout);
    if (op == "ReduceMean" && layout == Layout::channels_first && axes == std::set<int64_t>{2, 3}) {
      result = step.add("GlobalAveragePool", {result});
      if (!keeps_rank) result = step.add("Flatten", {result});
    } else if (!axes.empty() && step.rank() > 0) {
      const bool is_logical = step.operand(0).dtype == DType::boolean;
      if (is_logical) result = step.cast(result, DType::i32);
      result = step.add(op, {result, step.ints({axes.begin(), axes.end()})}, {{"keepdims", int64_t{keeps_rank}}});
      if (is_logical) result = step.cast(result, DType::boolean);
    }
    step.finish(result, keeps_rank ? layout : Layout::as_in_file);
  };
  return {write, copied_input};
}

std::string as_output_type(Step& step, const std::string& indices, size_t slot) {
  return step.outputs.at(slot).dtype == DType::i64 ? indices : step.cast(indices, step.outputs[slot].dtype);
}

Rule position_of(const char* op) {
  return {[op](Step& step) {
    const Ints axis = step.fixed_ints(1);
    const Layout layout = layout_for_reducing(step, {axis.at(0)}, false);
    const Attributes attributes = {{"axis", Step::axis_in(layout, axis[0], step.rank())}, {"keepdims", int64_t{0}}};
    step.finish(as_output_type(step, step.add(op, {step.input(0, layout)}, attributes), 0));
  }};
}

void write_top_k(Step& step) {
  const std::string count =
      step.is_fixed(1) ? step.ints(step.fixed_ints(1)) : step.add("Reshape", {step.int64s(1), step.ints({1})});
  const std::vector<std::string> results = step.add_with_outputs(2, "TopK", {step.input(0), count});
  step.finish(results[0]);
  step.finish(as_output_type(step, results[1], 1), Layout::as_in_file, 1);
}

void write_softmax(Step& step) {
  std::string logits = step.operand(0).name;
  if (const float beta = step.options<schema::Softmax>().beta; beta != 1)
    logits = step.add("Mul", {logits, step.scalar(beta)});
  step.finish(step.add("Softmax", {logits}, {{"axis", last_axis(step)}}), step.operand(0).layout);
}

void write_log_softmax(Step& step) {
  step.finish(step.add("LogSoftmax", {step.operand(0).name}, {{"axis", last_axis(step)}}), step.operand(0).layout);
}

void write_l2_norm(Step& step) {
  const std::string unit = step.add("LpNormalization", {step.operand(0).name}, {{"axis", last_axis(step)}});
  step.finish(step.activate(unit, step.options<schema::L2Norm>().activation), step.operand(0).layout);
}

void write_cumsum(Step& step) {
  const auto options = step.options<schema::Cumsum>();
  step.finish(step.add("CumSum", {step.input(0), step.input(1)},
                       {{"exclusive", int64_t{options.exclusive}}, {"reverse", int64_t{options.reverse}}}));
}

}  // namespace

Rules reduction_rules() {
  return {{"MEAN", reduction("ReduceMean")},
          {"SUM", reduction("ReduceSum")},
          {"REDUCE_PROD", reduction("ReduceProd")},
          {"REDUCE_MAX", reduction("ReduceMax", 0)},
          {"REDUCE_MIN", reduction("ReduceMin", 0)},
          {"REDUCE_ANY", reduction("ReduceMax")},
          {"REDUCE_ALL", reduction("ReduceMin")},
          {"ARG_MAX", position_of("ArgMax")},
          {"ARG_MIN", position_of("ArgMin")},
          {"TOPK_V2", {write_top_k, 0}},
          {"SOFTMAX", {write_softmax}},
          {"LOG_SOFTMAX", {write_log_softmax}},
          {"L2_NORMALIZATION", {write_l2_norm}},
          {"CUMSUM", {write_cumsum}}};
}

}  // namespace layerscope::tflite
