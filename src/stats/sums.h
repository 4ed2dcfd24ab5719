#pragma once

#include <cstdint>
#include <optional>

#include "stats/figures.h"

namespace layerscope {

// Sums of squares of the reference and of the error.
struct Energy {
  double signal = 0;
  double noise = 0;
  LAYERSCOPE_FIELDS(signal, noise);

  void add(const Energy& other) {
    signal += other.signal;
    noise += other.noise;
  }
  // Empty unless both are positive and finite.
  Figure sqnr_db() const;
};

// With r the reference, t the target and e = t - r, over the elements that are scored: finite, and not masked.
struct Sums {
  int64_t scored = 0;
  Energy energy;
  double target_squares = 0;
  double products = 0;  // Of r and t.
  double abs_errors = 0;
  double relative_errors = 0;  // |e / r|, where r is not 0.
  int64_t nonzero = 0;
  double max_error = 0;
  // These also take in elements that are not scored.
  int64_t mismatches = 0;
  int64_t clipped = 0;
  std::optional<ValueRange> reference_range;
  std::optional<ValueRange> target_range;
  LAYERSCOPE_FIELDS(scored, energy, target_squares, products, abs_errors, relative_errors, nonzero, max_error,
                    mismatches, clipped, reference_range, target_range);

  void add(const Sums& other);
};

// Elements that are not scored.
struct Exclusions {
  int64_t reference_non_finite = 0;
  int64_t target_non_finite = 0;
  int64_t non_finite_mismatches = 0;
  std::optional<Position> first_non_finite_mismatch;
  int64_t masked = 0;
  Figure masked_target_max;
  LAYERSCOPE_FIELDS(reference_non_finite, target_non_finite, non_finite_mismatches, first_non_finite_mismatch, masked,
                    masked_target_max);

  void add(const Exclusions& other);
};

// Errors in units of the encoding's step.
struct StepSums {
  int64_t count = 0;
  double squares = 0;
  double max = 0;
  LAYERSCOPE_FIELDS(count, squares, max);

  void add(const StepSums& other);
};

void widen(std::optional<ValueRange>& range, const std::optional<ValueRange>& other);
void keep_earlier(std::optional<Position>& position, const std::optional<Position>& other);

}  // namespace layerscope
