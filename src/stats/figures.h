#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/fields.h"
#include "base/named_enum.h"

namespace layerscope {

// Empty where the figure is undefined; never NaN.
using Figure = std::optional<double>;

struct ValueRange {
  double min = 0;
  double max = 0;
  LAYERSCOPE_FIELDS(min, max);
};

// One sample or channel, and its SQNR.
struct Extreme {
  int64_t index = 0;
  Figure sqnr_db;
  LAYERSCOPE_FIELDS(index, sqnr_db);
};

// One element: its sample, and its flat index in the reference's layout.
struct Position {
  int64_t sample = 0;
  int64_t index = 0;
  LAYERSCOPE_FIELDS(sample, index);
};

// Both sides counted on the same equal bins, over an even subset of each sample's elements.
struct Histogram {
  double low = 0;
  double high = 0;
  std::vector<int64_t> reference;
  std::vector<int64_t> target;
  LAYERSCOPE_FIELDS(low, high, reference, target);
};

struct Scatter {
  std::vector<double> reference;
  std::vector<double> target;
  LAYERSCOPE_FIELDS(reference, target);
};

// SQNR along the samples or channels. Each point pools `group` neighbours.
struct Curve {
  int64_t group = 1;
  std::vector<Figure> sqnr_db;
  LAYERSCOPE_FIELDS(group, sqnr_db);
};

// `beyond_float64`: squares overflow or vanish even there. `missing_samples`: some samples had no value for the tensor.
LAYERSCOPE_ENUM(Flag, non_finite, mask, not_float, shape_mismatch, zero_reference, zero_target, empty, beyond_float64,
                missing_samples, not_dequantized)

// How far a target tensor is from its reference, pooled over samples. docs/metrics.md defines each figure.
struct Figures {
  std::vector<Flag> flags;
  int64_t samples = 0;  // How many samples the figures rest on.
  int64_t elements = 0;
  Figure sqnr_db;
  Figure cosine;
  Figure mse;
  Figure max_abs_error;
  Figure relative_euclidean;
  Figure mean_abs_error;
  Figure median_abs_error;  // An estimate, from the subset that the histogram counts.
  Figure mean_abs_percent_error;
  Figure finite_sqnr_db;  // With NaN or Inf the figures above are empty, and this scores the other elements.
  Figure rms_error_steps;
  Figure max_error_steps;
  Figure clipped_share;  // Of the reference's values, those more than half a step outside the encoding's range.
  std::optional<ValueRange> reference_range;
  std::optional<ValueRange> target_range;
  std::optional<Extreme> worst_sample;
  std::optional<int64_t> channel_axis;  // The axis that `worst_channel` and `by_channel` run along.
  std::optional<Extreme> worst_channel;
  std::optional<Position> max_error_at;
  int64_t mismatches = 0;  // Elements that are not equal; NaN equals NaN.
  std::optional<Position> first_mismatch;
  int64_t reference_non_finite = 0;
  int64_t target_non_finite = 0;
  int64_t non_finite_mismatches = 0;  // NaN or Inf on one side, without the same on the other.
  std::optional<Position> first_non_finite_mismatch;
  int64_t masked = 0;            // Elements left out because the reference holds a mask there.
  Figure masked_target_max;      // The target's highest finite value there: it shows whether the mask still masks.
  int64_t shape_mismatches = 0;  // Samples left out because their shapes differ.
  std::optional<Histogram> histogram;
  std::optional<Scatter> scatter;
  std::optional<Curve> by_channel;
  std::optional<Curve> by_sample;
  LAYERSCOPE_FIELDS(flags, samples, elements, sqnr_db, cosine, mse, max_abs_error, relative_euclidean, mean_abs_error,
                    median_abs_error, mean_abs_percent_error, finite_sqnr_db, rms_error_steps, max_error_steps,
                    clipped_share, reference_range, target_range, worst_sample, channel_axis, worst_channel,
                    max_error_at, mismatches, first_mismatch, reference_non_finite, target_non_finite,
                    non_finite_mismatches, first_non_finite_mismatch, masked, masked_target_max, shape_mismatches,
                    histogram, scatter, by_channel, by_sample);

  bool has(Flag flag) const { return std::ranges::count(flags, flag) > 0; }
  bool identical() const { return samples > 0 && mismatches == 0 && shape_mismatches == 0; }
};

}  // namespace layerscope
