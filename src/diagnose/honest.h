#pragma once

#include "diagnose/unseen.h"

// Findings for errors that quantization itself predicts.
namespace layerscope::diagnosis {

// One input of a Concat, whose values the common step serves far worse than the others'.
struct DeadSlice {
  std::string input;
  int64_t axis = 0;
  int64_t first = 0;
  int64_t count = 0;
  Interval range;
  double error_share = 0;
  double zeroed_share = 0;  // Of its values that are not zero.
};
std::optional<DeadSlice> find_dead_slice(const Specimen& specimen);

Finding explain_clipping(const Specimen& specimen, const Rounding& rounding);
Finding explain_resolution(const Specimen& specimen, const Rounding& rounding, const ErrorSplit& split);
Finding explain_weights(const Specimen& specimen, const ErrorSplit& split, const std::vector<WeightCheck>& weights,
                        const std::optional<WeightGuess>& guess);

// The range of the reference's values over all samples, without masks.
ValueRange reference_range(const Specimen& specimen);

}  // namespace layerscope::diagnosis
