#pragma once

#include <optional>

#include "base/fields.h"
#include "tensor/tensor.h"

namespace layerscope {

// The first of the highest scores, or -1 if there is NaN among them.
int64_t top_class(std::span<const float> scores);
std::vector<int64_t> top_classes_along(const Tensor& scores, int64_t axis);
// Scores lie along the channels of an image, and otherwise along the last axis.
std::vector<int64_t> top_classes(const Tensor& scores);

// How often the two sides pick the same class, and the right one.
struct ClassCounts {
  int64_t rows = 0;
  int64_t agreed = 0;
  int64_t labelled = 0;
  int64_t reference_right = 0;
  int64_t target_right = 0;
  LAYERSCOPE_FIELDS(rows, agreed, labelled, reference_right, target_right);

  // Integers are classes already. The label counts only where there is one row.
  static ClassCounts of(const Tensor& reference, const Tensor& target, std::optional<int64_t> label = {});
  void merge(const ClassCounts& other);
};

}  // namespace layerscope
