#pragma once

// What a report draws, in bounded forms that merge to the same result in any order.

#include <span>
#include <vector>

#include "stats/sums.h"

namespace layerscope {

struct Point {
  int64_t sample = 0;
  int64_t place = 0;  // An outlier's flat index, or another point's turn in its sample's subset.
  double reference = 0;
  double target = 0;
  LAYERSCOPE_FIELDS(sample, place, reference, target);
};

// The elements with the largest errors, worst first.
struct Outliers {
  static constexpr size_t per_sample = 8;
  static constexpr size_t most = 32;
  std::vector<Point> points;
  LAYERSCOPE_FIELDS(points);

  void add(const Point& point);
  void add(const Outliers& other);
};

// An even subset of the elements, counted into bins and kept as points.
struct Subset {
  static constexpr size_t per_sample = 2048;
  static constexpr size_t bins = 64;
  static constexpr size_t most_points = 224;
  std::vector<int64_t> reference_counts;
  std::vector<int64_t> target_counts;
  std::vector<int64_t> error_counts;  // In bins that widen with the error.
  std::vector<Point> points;          // Every sample's first, then every sample's second, and so on.
  LAYERSCOPE_FIELDS(reference_counts, target_counts, error_counts, points);

  // From one sample, without NaN, Inf, and reference values at or below `floor`. For float and double.
  template <typename T>
  static Subset of(std::span<const T> reference, std::span<const T> target, int64_t sample, ValueRange range,
                   double floor);
  void add(const Subset& other);
  std::optional<Histogram> histogram(ValueRange range) const;
  Figure median_error(ValueRange range) const;
  std::optional<Scatter> scatter(const Outliers& outliers) const;
};

// Energy along the samples, in groups that double in size as the samples grow in number.
struct SampleSeries {
  struct Group {
    uint64_t index = 0;
    Energy energy;
    LAYERSCOPE_FIELDS(index, energy);
  };
  uint8_t doublings = 0;
  std::vector<Group> groups;  // Sorted, and only those that hold a sample.
  LAYERSCOPE_FIELDS(doublings, groups);

  void add(uint64_t sample, const Energy& energy);
  void add(const SampleSeries& other);
  std::optional<Curve> curve() const;
};

std::optional<Curve> channel_curve(std::span<const Energy> channels);

}  // namespace layerscope
