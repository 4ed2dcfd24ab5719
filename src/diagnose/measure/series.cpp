#include "diagnose/measure/series.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace layerscope::diagnosis {
namespace {

// Results that do not wait for each other let the compiler use SIMD.
constexpr size_t series_lanes = 16;

template <typename Visitor>
void for_each_in_lanes(size_t count, const Visitor& visit) {
  size_t first = 0;
  for (; first + series_lanes <= count; first += series_lanes) {
    for (size_t lane = 0; lane < series_lanes; ++lane) visit(lane, first + lane);
  }
  for (; first < count; ++first) visit(0, first);
}

template <typename Term>
double sum_in_lanes(size_t count, const Term& term) {
  std::array<double, series_lanes> sums{};
  for_each_in_lanes(count, [&](size_t lane, size_t i) { sums[lane] += term(i); });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

// The step near `guess` of which every gap is a multiple. It is refined on the way, as float32 blurs each single gap.
std::optional<double> fit_step(const std::vector<float>& levels, double guess) {
  double step = guess;
  double steps = 0;
  for (size_t i = 1; i < levels.size(); ++i) {
    const double gap = (static_cast<double>(levels[i]) - levels[i - 1]) / step;
    if (std::abs(gap - std::round(gap)) > threshold::grid_tolerance) return std::nullopt;
    steps += std::round(gap);
    if (steps > 0) step = (static_cast<double>(levels[i]) - levels[0]) / steps;
  }
  return steps <= 65536 ? std::optional(step) : std::nullopt;
}

}  // namespace

size_t value_count(const Series& series) {
  size_t count = 0;
  for (const Tensor& tensor : series) count += tensor.size();
  return count;
}

double energy(const Series& series) {
  double sum = 0;
  for (const Tensor& tensor : series)
    sum += sum_in_lanes(tensor.size(), [values = tensor.values<float>()](size_t i) { return square(values[i]); });
  return sum;
}

double distance(const Series& a, const Series& b) {
  double sum = 0;
  for (size_t sample = 0; sample < a.size(); ++sample) {
    const auto left = a[sample].values<float>();
    const auto right = b[sample].values<float>();
    sum += sum_in_lanes(left.size(), [=](size_t i) { return square(static_cast<double>(left[i]) - right[i]); });
  }
  return sum;
}

Interval extent(const Series& series) {
  std::array<float, series_lanes> low{};
  std::array<float, series_lanes> high{};
  low.fill(Interval().high);
  high.fill(Interval().low);
  for (const Tensor& tensor : series) {
    for_each_in_lanes(tensor.size(), [&, values = tensor.values<float>()](size_t lane, size_t i) {
      low[lane] = std::min(low[lane], values[i]);
      high[lane] = std::max(high[lane], values[i]);
    });
  }
  const Interval seen{std::ranges::min(low), std::ranges::max(high)};
  return seen.low <= seen.high ? seen : Interval{0, 0};
}

Series clamped(const Series& series, const Interval& interval) {
  return mapped(series, [interval](float value) { return interval.clamp(value); });
}

void LineFit::add(double x, double y) {
  count_ += 1;
  x_ += x;
  y_ += y;
  xx_ += x * x;
  xy_ += x * y;
  yy_ += y * y;
}

double LineFit::gain() const {
  const double spread = count_ * xx_ - x_ * x_;
  return spread > 1e-9 * count_ * xx_ ? (count_ * xy_ - x_ * y_) / spread : 1;
}

double LineFit::correlation() const {
  const double spreads = (count_ * xx_ - x_ * x_) * (count_ * yy_ - y_ * y_);
  return spreads > 0 ? (count_ * xy_ - x_ * y_) / std::sqrt(spreads) : 0;
}

std::optional<double> estimate_step(const Series& series) {
  constexpr size_t most_values = 16384;
  const size_t stride = (value_count(series) / most_values) | 1;
  std::vector<float> levels{0};
  for (const Tensor& tensor : series) {
    const auto values = tensor.values<float>();
    for (size_t i = 0; i < values.size(); i += stride) {
      if (std::isfinite(values[i])) levels.push_back(values[i]);
    }
  }
  const size_t drawn = levels.size();
  std::ranges::sort(levels);
  levels.erase(std::ranges::unique(levels).begin(), levels.end());
  const bool few = levels.size() < threshold::levels_for_a_grid;  // Then only repeats mean something.
  if (levels.size() < 2 || (few && drawn < 3 * levels.size())) return std::nullopt;
  const double span = static_cast<double>(levels.back()) - levels.front();
  double least_gap = span;
  for (size_t i = 1; i < levels.size(); ++i) {
    const double gap = static_cast<double>(levels[i]) - levels[i - 1];
    if (gap > 1e-6 * span) least_gap = std::min(least_gap, gap);
  }
  // A small tensor may have no two neighbouring codes.
  const int most_parts = few ? 1 : 16;
  for (int parts = 1; parts <= most_parts; ++parts) {
    if (const auto step = fit_step(levels, least_gap / parts)) return step;
  }
  return std::nullopt;
}

bool fits_type(const Series& series, DType dtype) {
  const auto is_held = [dtype](float v) {
    return std::isnan(v) ||
           v == (dtype == DType::f16 ? half_to_float(float_to_half(v)) : bfloat_to_float(float_to_bfloat(v)));
  };
  return std::ranges::all_of(
      series, [&](const Tensor& tensor) { return std::ranges::all_of(tensor.values<float>(), is_held); });
}

}  // namespace layerscope::diagnosis
