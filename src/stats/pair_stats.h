#pragma once

#include <optional>

#include "stats/figures.h"
#include "tensor/encoding.h"

namespace layerscope {

// What must be the same for accumulators that will be merged.
struct StatsPlan {
  std::optional<int64_t> channel_axis;
  std::optional<Encoding> encoding;      // The target's, in the reference's layout: for steps and the clipped share.
  std::optional<ValueRange> plot_range;  // Of the histogram. Without it, no histogram, scatter or curves are kept.
  LAYERSCOPE_FIELDS(channel_axis, encoding, plot_range);
};

// The running comparison of one tensor. Its size does not grow with the number of samples.
class PairStats {
 public:
  // Compares one sample. Both tensors hold real values in the same layout, in any numeric types. Unequal shapes are
  // counted, not compared.
  void add(const Tensor& reference, const Tensor& target, const StatsPlan& plan = {}, size_t sample = 0);
  // Takes in other samples. Any split of the samples gives the same figures, up to the rounding of double sums.
  void merge(const PairStats& other);
  Figures figures(const StatsPlan& plan = {}) const;
};

// The figures of one pair of tensors.
Figures compare(const Tensor& reference, const Tensor& target, const StatsPlan& plan = {});

}  // namespace layerscope
