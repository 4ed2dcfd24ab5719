#include "tasks/class_counts.h"

#include <cmath>

#include "tensor/convert.h"

namespace layerscope {

int64_t top_class(std::span<const float> scores) {
  int64_t top = 0;
  float best = scores.front();
  for (int64_t label = 0; label < std::ssize(scores); ++label) {
    if (scores[label] <= best) continue;
    if (std::isnan(scores[label])) return -1;
    std::tie(top, best) = std::pair(label, scores[label]);
  }
  return top;
}

std::vector<int64_t> top_classes_along(const Tensor& scores, int64_t axis) {
  if (scores.size() == 0) return {};
  const auto [outer, size, inner] = split_at(scores.shape(), axis);
  const Tensor floats = convert(scores, DType::f32).reshaped({outer, size, inner});
  const Tensor rows = inner == 1 ? floats : transpose(floats, {0, 2, 1});
  std::vector<int64_t> tops(outer * inner);
  for (size_t row = 0; row < tops.size(); ++row) tops[row] = top_class(rows.values<float>().subspan(row * size, size));
  return tops;
}

std::vector<int64_t> top_classes(const Tensor& scores) {
  const Shape& shape = scores.shape();
  const Shape sizes = without_ones(shape);
  if (sizes.size() == 1) return top_classes_along(scores.reshaped(sizes), 0);
  const bool is_image = shape.size() == 4 && shape[1] > 1;
  return sizes.empty() || (!is_image && shape.back() == 1) ? std::vector<int64_t>()
                                                           : top_classes_along(scores, is_image ? 1 : -1);
}

ClassCounts ClassCounts::of(const Tensor& reference, const Tensor& target, std::optional<int64_t> label) {
  const auto pick = is_float(reference.dtype()) ? top_classes : to_int64s;
  const std::vector<int64_t> ours = pick(reference);
  ClassCounts counts{.rows = std::ssize(ours)};
  if (reference.shape() != target.shape()) return counts;
  const std::vector<int64_t> theirs = pick(target);
  for (size_t row = 0; row < ours.size(); ++row) counts.agreed += ours[row] == theirs[row] ? 1 : 0;
  if (label && counts.rows == 1) counts.merge({0, 0, 1, ours[0] == *label ? 1 : 0, theirs[0] == *label ? 1 : 0});
  return counts;
}

void ClassCounts::merge(const ClassCounts& other) {
  rows += other.rows;
  agreed += other.agreed;
  labelled += other.labelled;
  reference_right += other.reference_right;
  target_right += other.target_right;
}

}  // namespace layerscope
