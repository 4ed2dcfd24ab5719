#pragma once

// How well a range suits the values that it has to hold.

#include "diagnose/measure/specimen.h"

namespace layerscope::diagnosis {

// The range of the reference's values over all samples, without masks.
ValueRange reference_range(const Specimen& specimen);
// The range with the least squared error: all the values, unless leaving out the farthest halves that error.
ValueRange best_range(const Specimen& specimen, double levels);

// One input of a Concat, whose values the common step serves far worse than the others'.
struct DeadSlice {
  std::string input;
  int64_t axis = 0;
  int64_t first = 0;
  int64_t count = 0;
  Interval range;
  double error_share = 0;

  // Its part of the whole tensor, flat.
  Tensor of(const Tensor& whole) const;
};
std::optional<DeadSlice> find_dead_slice(const Specimen& specimen, double step);

}  // namespace layerscope::diagnosis
