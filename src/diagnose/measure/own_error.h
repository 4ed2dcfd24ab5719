#pragma once

#include <algorithm>
#include <cmath>

#include "diagnose/measure/subject.h"

namespace layerscope::diagnosis {

// One tensor in one sample, as float32: the reference's, the float operators' on the target's inputs, the target's.
struct Triple {
  Tensor reference;
  Tensor replay;
  Tensor target;
  size_t sample = 0;        // Among all samples.
  Tensor padded_reference;  // With its padding, where `reference` has NaN so that it is not judged.
};

// Empty if a value is missing or the shapes differ.
std::optional<Triple> make_triple(const Site& site, const Observation& seen, const Tensor& replay);

// False for masks, and for NaN and Inf that the target's layer did not create.
inline bool is_judged(const Site& site, float reference, float replay) {
  return reference > site.mask_below && std::isfinite(reference) && std::isfinite(replay);
}

// A -Inf that the target turned into a number. It has no size as an error, but it has an impact.
inline bool is_erased_mask(float reference, float replay, float target) {
  return std::isinf(reference) && reference < 0 && replay == reference && std::isfinite(target);
}

// The clipping that is a layer's own fault: as much as both the reference's value and the replayed one would suffer.
// The rest happens only because an earlier error pushed the value out of range.
inline float inherent_clipping(const Interval& held, float reference, float replay) {
  const float a = held.clamp(reference) - reference;
  const float b = held.clamp(replay) - replay;
  return std::max(std::min(a, b), 0.0F) + std::min(std::max(a, b), 0.0F);
}

// Sums of squares over the judged elements.
struct OwnSums {
  double reference = 0;
  double replay = 0;
  double own = 0;          // Target less replay.
  double inherent = 0;     // The same, without the clipping that earlier errors caused.
  double accumulated = 0;  // Target less reference.
  int64_t non_finite = 0;  // NaN or Inf in the target alone.

  void merge(const OwnSums& other);
  // The inherent error as a share of the signal's energy.
  double share() const;
};

OwnSums own_sums(const Site& site, const Triple& triple);
// The reference's value with the inherent own error added.
Tensor with_own_error(const Site& site, const Triple& triple);

}  // namespace layerscope::diagnosis
