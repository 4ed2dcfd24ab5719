#pragma once

#include "stats/figures.h"
#include "stats/tally.h"

namespace layerscope {

// The running comparison of one tensor. Its size does not grow with the number of samples.
struct PairStats {
  // Compares one sample. Both tensors hold real values in the same layout, in any numeric types. Unequal shapes are
  // counted, not compared.
  void add(const Tensor& reference, const Tensor& target, const StatsPlan& plan = {}, size_t sample = 0);
  // Takes in other samples. Any split of the samples gives the same figures, up to the rounding of double sums.
  void merge(const PairStats& other);
  Figures figures(const StatsPlan& plan = {}) const;

  // The JSON form is lossless, so that runs on different machines can be merged.
  Tally tally;
  LAYERSCOPE_FIELDS(tally);
};

// The figures of one pair of tensors.
Figures compare(const Tensor& reference, const Tensor& target, const StatsPlan& plan = {});

}  // namespace layerscope
