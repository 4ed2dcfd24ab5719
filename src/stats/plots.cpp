#include "stats/plots.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include <bit>
#include "base/text.h"

namespace layerscope {
namespace {

constexpr size_t curve_points = 128;
constexpr int most_doublings = 62;

// Decimal rounding keeps the plots short in JSON.
double with_digits(double value, int digits) {
  return parse_double(fmt::format("{:.{}g}", value, digits)).value_or(value);
}

Figure curve_point(const Energy& energy) {
  const Figure sqnr = energy.sqnr_db();
  return sqnr ? Figure(std::round(*sqnr * 100) / 100) : std::nullopt;
}

// Multiplying by 2^64 over the golden ratio spreads consecutive numbers evenly, and never maps two to one.
uint64_t scrambled(int64_t sample) { return static_cast<uint64_t>(sample) * 0x9E3779B97F4A7C15; }

bool is_worse(const Point& a, const Point& b) {
  return std::tuple(-std::abs(a.target - a.reference), a.sample, a.place) <
         std::tuple(-std::abs(b.target - b.reference), b.sample, b.place);
}

bool has_earlier_turn(const Point& a, const Point& b) {
  return std::pair(a.place, scrambled(a.sample)) < std::pair(b.place, scrambled(b.sample));
}

template <typename Before>
void insert_bounded(std::vector<Point>& points, const Point& point, size_t most, Before before) {
  if (points.size() >= most) {
    if (!before(point, points.back())) return;
    points.pop_back();
  }
  points.insert(std::upper_bound(points.begin(), points.end(), point, before), point);
}

// Steps of this size, wrapped around, visit each element once. Every leading part of that walk is spread evenly, and
// as the step shares no factor with any axis, it cannot fall in with rows or channels.
size_t even_step(size_t size) {
  auto step = static_cast<size_t>(static_cast<double>(size) / std::numbers::phi);
  while (std::gcd(step, size) != 1) ++step;
  return step;
}

ValueRange with_width(ValueRange range) {
  if (range.max > range.min) return range;
  const double half = range.min == 0 ? 0.5 : std::abs(range.min) / 2;
  return {range.min - half, range.min + half};
}

// An error's bin is the exponent and the first three bits of its share of the plot's range, as a float. Bin 0 stands
// for no error.
constexpr int error_bin_shift = 20;
constexpr int64_t first_error_bin = std::bit_cast<uint32_t>(0x1p-36F) >> error_bin_shift;
constexpr int64_t error_bins = (std::bit_cast<uint32_t>(0x1p12F) >> error_bin_shift) - first_error_bin;

int64_t error_bin(double share) {
  const int64_t bin = std::bit_cast<uint32_t>(static_cast<float>(std::min(share, 0x1p64))) >> error_bin_shift;
  return std::clamp<int64_t>(bin - first_error_bin, 0, error_bins - 1);
}

double error_bin_start(int64_t bin) {
  return std::bit_cast<float>(static_cast<uint32_t>((bin + first_error_bin) << error_bin_shift));
}

void add_counts(std::vector<int64_t>& counts, const std::vector<int64_t>& more) {
  counts.resize(std::max(counts.size(), more.size()));
  for (size_t bin = 0; bin < more.size(); ++bin) counts[bin] += more[bin];
}

void add_to_group(std::vector<SampleSeries::Group>& groups, uint64_t index, const Energy& energy) {
  auto group = std::ranges::lower_bound(groups, index, {}, &SampleSeries::Group::index);
  if (group == groups.end() || group->index != index) group = groups.insert(group, {index, {}});
  group->energy.add(energy);
}

void double_groups(SampleSeries& series) {
  std::vector<SampleSeries::Group> halved;
  for (const auto& [index, energy] : series.groups) add_to_group(halved, index / 2, energy);
  series.groups = std::move(halved);
  ++series.doublings;
}

}  // namespace

void Outliers::add(const Point& point) { insert_bounded(points, point, most, is_worse); }

void Outliers::add(const Outliers& other) {
  for (const Point& point : other.points) add(point);
}

template <typename T>
Subset Subset::of(std::span<const T> reference, std::span<const T> target, int64_t sample, ValueRange range,
                  double floor) {
  const size_t size = reference.size();
  if (size == 0) return {};
  Subset subset{.reference_counts = std::vector<int64_t>(bins),
                .target_counts = std::vector<int64_t>(bins),
                .error_counts = std::vector<int64_t>(error_bins)};
  subset.points.reserve(std::min(size, most_points));
  range = with_width(range);
  const double bins_per_unit = bins / (range.max - range.min);
  const auto bin = [&](double value) {
    const double place = (value - range.min) * bins_per_unit;
    return static_cast<int>(std::min(bins - 1.0, std::max(0.0, place)));
  };
  const size_t step = even_step(size);
  size_t at = (scrambled(sample) >> 16) % size;
  for (size_t turn = 0; turn < std::min(size, per_sample); ++turn) {
    const double r = reference[at];
    const double t = target[at];
    at = at + step >= size ? at + step - size : at + step;
    if (!std::isfinite(t - r) || r <= floor) continue;
    ++subset.reference_counts[bin(r)];
    ++subset.target_counts[bin(t)];
    ++subset.error_counts[error_bin(std::abs(t - r) * bins_per_unit / bins)];
    if (subset.points.size() < most_points) subset.points.push_back({sample, std::ssize(subset.points), r, t});
  }
  return subset;
}

template Subset Subset::of(std::span<const float>, std::span<const float>, int64_t, ValueRange, double);
template Subset Subset::of(std::span<const double>, std::span<const double>, int64_t, ValueRange, double);

void Subset::add(const Subset& other) {
  add_counts(reference_counts, other.reference_counts);
  add_counts(target_counts, other.target_counts);
  add_counts(error_counts, other.error_counts);
  for (const Point& point : other.points) {
    if (points.size() >= most_points && !has_earlier_turn(point, points.back())) break;
    insert_bounded(points, point, most_points, has_earlier_turn);
  }
}

std::optional<Histogram> Subset::histogram(ValueRange range) const {
  if (points.empty()) return std::nullopt;
  range = with_width(range);
  return Histogram{range.min, range.max, reference_counts, target_counts};
}

Figure Subset::median_error(ValueRange range) const {
  range = with_width(range);
  double left = std::reduce(error_counts.begin(), error_counts.end(), 0.0) / 2;
  // The last bin has no end.
  for (int64_t bin = 0; left > 0 && bin < std::min(std::ssize(error_counts), error_bins - 1); ++bin) {
    const auto count = static_cast<double>(error_counts[bin]);
    if (left <= count) {
      return bin == 0 ? 0
                      : with_digits(std::lerp(error_bin_start(bin), error_bin_start(bin + 1), left / count) *
                                        (range.max - range.min),
                                    3);
    }
    left -= count;
  }
  return std::nullopt;
}

std::optional<Scatter> Subset::scatter(const Outliers& outliers) const {
  if (points.empty()) return std::nullopt;
  Scatter scatter;
  for (const std::vector<Point>* list : {&outliers.points, &points}) {
    for (const Point& point : *list) {
      scatter.reference.push_back(with_digits(point.reference, 5));
      scatter.target.push_back(with_digits(point.target, 5));
    }
  }
  return scatter;
}

void SampleSeries::add(uint64_t sample, const Energy& energy) {
  while (doublings < most_doublings && sample >> doublings >= curve_points) double_groups(*this);
  add_to_group(groups, sample >> std::min<int>(doublings, most_doublings), energy);
}

void SampleSeries::add(const SampleSeries& other) {
  const int shift = std::min<int>(other.doublings, most_doublings);
  while (doublings < shift) double_groups(*this);
  for (const auto& [index, energy] : other.groups) add(index << shift, energy);
}

std::optional<Curve> SampleSeries::curve() const {
  if (groups.empty()) return std::nullopt;
  Curve curve{.group = int64_t{1} << std::min<int>(doublings, most_doublings)};
  for (const auto& [index, energy] : groups) {
    if (index >= curve_points) break;  // Only in a damaged file.
    curve.sqnr_db.resize(index + 1);
    curve.sqnr_db[index] = curve_point(energy);
  }
  return curve;
}

std::optional<Curve> channel_curve(std::span<const Energy> channels) {
  if (channels.empty()) return std::nullopt;
  const size_t group = (channels.size() + curve_points - 1) / curve_points;
  Curve curve{.group = static_cast<int64_t>(group)};
  for (size_t first = 0; first < channels.size(); first += group) {
    Energy pooled;
    for (const Energy& channel : channels.subspan(first, std::min(group, channels.size() - first))) pooled.add(channel);
    curve.sqnr_db.push_back(curve_point(pooled));
  }
  return curve;
}

}  // namespace layerscope
