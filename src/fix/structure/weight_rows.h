#pragma once

#include <optional>

#include "model/graph.h"

namespace layerscope {

// A product's weights, seen as one row for each output channel. A row holds the taps of each channel of its group.
class WeightRows {
 public:
  // Empty for a product whose weights cannot be seen so.
  static std::optional<WeightRows> of(const Node& product, const Shape& weights);

  Tensor rows_of(const Tensor& weights) const;
  Tensor weights_of(const Tensor& rows) const;
  int64_t width() const { return channels * taps; }
  int64_t group_of(int64_t row) const { return row / (outputs / groups); }

  int64_t outputs = 1;
  int64_t groups = 1;
  int64_t channels = 1;  // In one group.
  int64_t taps = 1;

 private:
  Shape shape_;
  Permutation order_;  // Swaps the first two axes, or is empty.
};

}  // namespace layerscope
