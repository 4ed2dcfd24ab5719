#include "tasks/output_sums.h"

#include <algorithm>
#include <cmath>

#include "stats/mask.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

template <typename T>
OutputSums sum_errors(const Tensor& reference, const Tensor& target) {
  const std::span<const T> expected = reference.values<T>();
  const std::span<const T> actual = target.values<T>();
  OutputSums sums{.reshaped = reference.shape() != target.shape()};
  std::optional<bool> has_mask;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double r = expected[i];
    const double t = i < actual.size() ? actual[i] : 0;
    if (r <= mask_ceiling && !has_mask) has_mask = holds_mask(reference);
    if (r <= mask_ceiling && std::isfinite(r) && *has_mask && !std::isnan(t)) continue;
    sums.non_finite |= !std::isfinite(t) || !std::isfinite(r);
    if (!std::isfinite(r)) continue;
    sums.lost |= !std::isfinite(t);
    const double error = std::isfinite(t) ? (t - r) * (t - r) : 0;
    sums.signal += r * r;
    sums.error += error;
    sums.squared_error += error * error;
  }
  return sums;
}

}  // namespace

OutputSums OutputSums::of(const Tensor& reference, const Tensor& target) {
  if (reference.dtype() == DType::f32 && target.dtype() == DType::f32) return sum_errors<float>(reference, target);
  return sum_errors<double>(convert(reference, DType::f64), convert(target, DType::f64));
}

OutputSums OutputSums::of(const Figures& figures) {
  const Figure sqnr_db = figures.sqnr_db ? figures.sqnr_db : figures.finite_sqnr_db;
  const double differing = static_cast<double>(figures.mismatches) / std::max<double>(figures.elements, 1);
  return {.signal = 1,
          .error = sqnr_db ? db_to_share(*sqnr_db) : differing,
          .lost = figures.non_finite_mismatches > 0,
          .non_finite = figures.target_non_finite > 0,
          .reshaped = figures.shape_mismatches > 0};
}

void OutputSums::merge(const OutputSums& other) {
  signal += other.signal;
  error += other.error;
  squared_error += other.squared_error;
  lost |= other.lost;
  non_finite |= other.non_finite;
  reshaped |= other.reshaped;
}

double OutputSums::share() const {
  const double ratio = error == 0 ? 0 : error / signal;
  return std::isfinite(ratio) ? std::max(ratio, lost ? 1.0 : 0.0) : 1;
}

double OutputSums::noise() const {
  return non_finite ? broken_noise : std::clamp(share(), reshaped ? 1.0 : 0.0, broken_noise);
}

double db_to_share(double sqnr_db) { return std::pow(10, -sqnr_db / 10); }

Figure share_to_db(double share) { return share > 0 ? Figure(0.0 - 10 * std::log10(share)) : std::nullopt; }

}  // namespace layerscope
