#include "tasks/class_counts.h"

#include <cmath>

#include "tensor/convert.h"

namespace layerscope {
namespace {

// A row with NaN picks -1.
std::vector<int64_t> top_classes(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (without_ones(shape).empty() || tensor.size() == 0) return {};
  const AxisSplit one_row{.size = static_cast<int64_t>(tensor.size())};
  const auto [outer, size, inner] =
      without_ones(shape).size() == 1 ? one_row : split_at(shape, shape.size() == 4 && shape[1] > 1 ? 1 : -1);
  const Tensor floats = convert(tensor, DType::f32);
  std::vector<int64_t> tops(size > 1 ? outer * inner : 0);
  for (int64_t row = 0; row < std::ssize(tops); ++row) {
    const float* scores = floats.values<float>().data() + row / inner * size * inner + row % inner;
    for (int64_t c = 0; c < size && tops[row] >= 0; ++c) {
      if (scores[c * inner] > scores[tops[row] * inner]) tops[row] = c;
      if (std::isnan(scores[c * inner])) tops[row] = -1;
    }
  }
  return tops;
}

}  // namespace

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
