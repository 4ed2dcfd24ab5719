#pragma once

#include <optional>
#include <vector>

#include "stats/plots.h"
#include "stats/sums.h"
#include "tensor/encoding.h"

namespace layerscope {

// What must be the same for accumulators that will be merged.
struct StatsPlan {
  std::optional<int64_t> channel_axis;
  std::optional<Encoding> encoding;      // The target's, in the reference's layout: for steps and the clipped share.
  std::optional<ValueRange> plot_range;  // Of the histogram. Without it, no histogram, scatter or curves are kept.
  // The bare formulas at the highest speed: integers count as real numbers, no mask is looked for, and the percentage
  // error is left out.
  bool plain = false;
  LAYERSCOPE_FIELDS(channel_axis, encoding, plot_range, plain);
};

// All that is remembered of some samples of one tensor.
struct Tally {
  int64_t samples = 0;
  int64_t elements = 0;
  int64_t shape_mismatches = 0;
  bool not_float = false;
  Sums sums;
  Exclusions exclusions;
  StepSums steps;
  std::optional<Position> first_mismatch;
  int64_t worst_sample = 0;
  Energy worst_sample_energy;  // Without noise while no sample has an error.
  std::vector<Energy> channels;
  Outliers outliers;
  Subset subset;
  SampleSeries series;
  LAYERSCOPE_FIELDS(samples, elements, shape_mismatches, not_float, sums, exclusions, steps, first_mismatch,
                    worst_sample, worst_sample_energy, channels, outliers, subset, series);

  void add(const Tally& other);
};

// Compares two tensors of one shape.
Tally tally_sample(const Tensor& reference, const Tensor& target, const StatsPlan& plan, int64_t sample);

}  // namespace layerscope
