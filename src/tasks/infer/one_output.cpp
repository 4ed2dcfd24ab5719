#include "tasks/infer/one_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "stats/pair_stats.h"
#include "tasks/class_map.h"
#include "tasks/picture.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Vocabularies are wider than this, and hidden states narrower.
constexpr int64_t least_vocabulary = 10000;
// The widths of embeddings are multiples of this, and counts of classes rarely are.
constexpr int64_t embedding_width_step = 32;
constexpr int64_t least_map_side = 8;
constexpr size_t least_signal_size = 64;
// In a segmentation, this share of the cells have the class of the next. In a map of features far fewer do.
constexpr double least_smoothness = 0.85;
// An enhanced signal still resembles the input.
constexpr double least_resemblance = 0.3;

bool is_from_0_to_1(const Tensor& tensor) {
  return std::ranges::all_of(to_doubles(tensor), [](double value) { return value >= 0 && value <= 1; });
}

// Whether `term` sums to 1 along the last axis, in the first row of every sample.
template <typename Term>
bool rows_sum_to_one(const TaskEvidence& evidence, const std::string& output, const Term& term) {
  return std::ranges::all_of(evidence.samples, [&](const TensorMap& sample) {
    const Tensor row = convert(sample.at(output), DType::f32);
    const Shape sizes = without_ones(row.shape());
    if (sizes.empty() || row.size() == 0) return false;
    double sum = 0;
    for (const float value : row.values<float>().first(sizes.back())) sum += term(value);
    return std::abs(sum - 1) < 2e-3;
  });
}

bool holds_probabilities(const TaskEvidence& evidence, const std::string& output) {
  return rows_sum_to_one(evidence, output, [](double value) { return value >= 0 ? value : HUGE_VAL; });
}

bool has_token_input(const TaskEvidence& evidence, const Shape& output) {
  return std::ranges::any_of(evidence.model.inputs, [&](const ValueInfo& input) {
    const Shape& shape = evidence.first(input.name).shape();
    return is_integer(input.dtype) && bit_width(input.dtype) > 16 && shape.size() == 2 && shape[0] == output[0];
  });
}

// The axis of a map's classes: the one that leaves the picture's proportions, or -1 for one value in each cell.
int64_t map_class_axis(const TaskEvidence& evidence, const Shape& shape) {
  if (without_ones(shape).size() < 3) return -1;
  const int64_t first = std::ssize(shape) - 3;
  const std::string input = evidence.picture_input();
  const PictureShape picture = input.empty() ? PictureShape{1, 1} : *picture_shape(evidence.first(input).shape());
  const bool fits_first = shape[first + 1] * picture.width == shape[first + 2] * picture.height;
  const bool fits_last = shape[first] * picture.width == shape[first + 1] * picture.height;
  const int64_t axis = (fits_first == fits_last ? picture.channels_first : fits_first) ? first : first + 2;
  return shape[axis] > 1 ? axis : -1;
}

bool looks_segmented(const TaskEvidence& evidence, const Task& task) {
  const std::string& output = task.outputs.front();
  if (task.input.empty()) return false;
  const PictureShape picture = *picture_shape(evidence.first(task.input).shape());
  const ClassMap map = class_map(evidence.first(output), task);
  if (std::min(map.height, map.width) < least_map_side || map.height * picture.width != map.width * picture.height)
    return false;
  if (mentions(output, {"seg", "mask", "class", "label"})) return true;
  // One channel may as well be depth, and three a picture.
  if (map.is_binary || map.count == 3 || (map.height < picture.height && !mentions(output, {"logit"}))) return false;
  double alike = 0;
  for (size_t cell = 1; cell < map.classes.size(); ++cell) alike += map.classes[cell] == map.classes[cell - 1] ? 1 : 0;
  const auto cells = static_cast<double>(map.classes.size() - 1);
  return alike >= least_smoothness * cells && alike < cells;
}

bool resembles_an_input(const TaskEvidence& evidence, const std::string& output) {
  return evidence.first(output).size() >= least_signal_size &&
         std::ranges::any_of(evidence.model.inputs, [&](const ValueInfo& input) {
           return is_float(input.dtype) && std::ranges::any_of(evidence.samples, [&](const TensorMap& sample) {
                    return compare(sample.at(input.name), sample.at(output)).cosine > least_resemblance;
                  });
         });
}

std::optional<TaskKind> guess_vector(const TaskEvidence& evidence, const std::string& output) {
  const Shape& shape = evidence.first(output).shape();
  const int64_t width = without_ones(shape).back();
  if (mentions(output, {"embed", "feature", "pooler", "hidden"})) return TaskKind::embed;
  if (width >= least_vocabulary && has_token_input(evidence, shape)) return TaskKind::tokens;
  const bool is_distribution = holds_probabilities(evidence, output) ||
                               rows_sum_to_one(evidence, output, [](double value) { return std::exp(value); });
  if (is_distribution || mentions(output, {"logit", "prob", "class", "softmax"}) ||
      std::ssize(evidence.class_names()) == width)
    return TaskKind::classify;
  if (rows_sum_to_one(evidence, output, [](double value) { return value * value; })) return TaskKind::embed;
  // Up to four values may be a box or a pose.
  const bool is_alone = evidence.model.outputs.size() == 1;
  if (is_alone && !evidence.picture_input().empty() && width > 4 && width % embedding_width_step != 0)
    return TaskKind::classify;
  return std::nullopt;
}

}  // namespace

std::optional<TaskKind> guess_kind(const TaskEvidence& evidence, const std::string& output) {
  const Tensor& value = evidence.first(output);
  const Shape& shape = value.shape();
  const Shape sizes = without_ones(shape);
  if (value.size() == 0) return std::nullopt;
  if (const auto task = task_of_output(evidence, output, TaskKind::segment); task && looks_segmented(evidence, *task))
    return TaskKind::segment;
  if (!is_float(value.dtype())) return std::nullopt;
  if (sizes.empty()) {
    const bool is_decision = !evidence.state.empty() || mentions(output, {"prob", "score", "speech"});
    return is_decision && task_of_output(evidence, output, TaskKind::signal)->probabilities
               ? std::optional(TaskKind::signal)
               : std::nullopt;
  }
  if (shape.size() == 3 && has_token_input(evidence, shape) && shape[2] > 1) {
    if (shape[2] >= least_vocabulary || mentions(output, {"logit"})) return TaskKind::tokens;
    if (mentions(output, {"hidden", "embed"})) return TaskKind::embed;
  }
  if (sizes.size() == 1 || shape.size() == 2) {
    if (const auto kind = guess_vector(evidence, output)) return kind;
  }
  if (mentions(output, {"hidden_state", "embed"})) return TaskKind::embed;
  if (resembles_an_input(evidence, output) || (sizes.size() == 1 && mentions(output, {"wav", "audio"})))
    return TaskKind::signal;
  return std::nullopt;
}

std::optional<Task> task_of_output(const TaskEvidence& evidence, const std::string& output, TaskKind kind) {
  const Tensor& value = evidence.first(output);
  const Shape& shape = value.shape();
  const Shape sizes = without_ones(shape);
  const bool floats = is_float(value.dtype());
  Task task{.kind = kind, .outputs = {output}, .input = evidence.picture_input()};
  if (kind == TaskKind::segment) {
    if (sizes.size() < 2 || shape.size() < 3 || sizes.size() > (floats ? 4 : 3)) return std::nullopt;
    if (floats) task.class_axis = map_class_axis(evidence, shape);
    task.probabilities = floats && task.class_axis < 0 && is_from_0_to_1(value);
    task.reading =
        !floats ? "a map of class numbers"
        : task.class_axis >= 0
            ? fmt::format("{} along axis {}", count_of(shape[task.class_axis], "class score"), task.class_axis)
            : fmt::format("one score for each pixel, cut at {}", task.probabilities ? 0.5 : 0);
    task.class_names = evidence.class_names();
    return task;
  }
  if (task.input.empty() && evidence.model.inputs.size() == 1 && is_float(evidence.model.inputs[0].dtype))
    task.input = evidence.model.inputs[0].name;
  if (kind == TaskKind::classify) {
    if (floats ? sizes.empty() || (sizes.size() > 1 && shape.size() > 2) : sizes.size() > 1) return std::nullopt;
    task.reading = floats ? count_of(sizes.back(), "class score") : "class numbers";
    task.class_names = evidence.class_names();
  } else if (!floats || (kind != TaskKind::signal && sizes.empty()) || (kind == TaskKind::tokens && shape.back() < 2)) {
    return std::nullopt;
  } else if (kind == TaskKind::tokens) {
    task.probabilities = holds_probabilities(evidence, output);
    task.reading = fmt::format("{} {} for each token", shape.back(), task.probabilities ? "probabilities" : "logits");
  } else if (kind == TaskKind::embed) {
    task.reading = shape.size() == 3 && shape[2] > 1 ? "the mean of the tokens' vectors" : "one vector";
  } else {
    task.probabilities = sizes.empty() && std::ranges::all_of(evidence.samples, [&](const TensorMap& sample) {
                           return is_from_0_to_1(sample.at(output));
                         });
    task.pooled = sizes.empty() || !evidence.state.empty();
    task.reading = task.probabilities ? "a probability, which decides at 0.5"
                                      : (task.pooled ? "pieces of one signal" : "one signal in each sample");
  }
  return task;
}

}  // namespace layerscope
