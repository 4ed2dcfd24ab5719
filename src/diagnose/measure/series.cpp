#include "diagnose/measure/series.h"

#include <algorithm>
#include <cmath>

namespace layerscope::diagnosis {
namespace {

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
  for_each_value(series, [&](double value) { sum += value * value; });
  return sum;
}

double distance(const Series& a, const Series& b) {
  double sum = 0;
  for_each_pair(a, b, [&](double left, double right) { sum += square(left - right); });
  return sum;
}

Interval extent(const Series& series) {
  Interval seen{.low = Interval().high, .high = Interval().low};
  for_each_value(series, [&](float value) { seen = {std::min(seen.low, value), std::max(seen.high, value)}; });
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
