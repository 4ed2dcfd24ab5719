#include "stats/sums.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace layerscope {

Figure Energy::sqnr_db() const {
  const double decibels = 10 * (std::log10(signal) - std::log10(noise));
  return std::isfinite(decibels) ? Figure(decibels) : std::nullopt;
}

void Sums::add(const Sums& other) {
  scored += other.scored;
  energy.add(other.energy);
  target_squares += other.target_squares;
  products += other.products;
  abs_errors += other.abs_errors;
  relative_errors += other.relative_errors;
  nonzero += other.nonzero;
  max_error = std::max(max_error, other.max_error);
  mismatches += other.mismatches;
  clipped += other.clipped;
  widen(reference_range, other.reference_range);
  widen(target_range, other.target_range);
}

void Exclusions::add(const Exclusions& other) {
  reference_non_finite += other.reference_non_finite;
  target_non_finite += other.target_non_finite;
  non_finite_mismatches += other.non_finite_mismatches;
  keep_earlier(first_non_finite_mismatch, other.first_non_finite_mismatch);
  masked += other.masked;
  masked_target_max = std::max(masked_target_max, other.masked_target_max);
}

void StepSums::add(const StepSums& other) {
  count += other.count;
  squares += other.squares;
  max = std::max(max, other.max);
}

void widen(std::optional<ValueRange>& range, const std::optional<ValueRange>& other) {
  if (!other) return;
  range = range ? ValueRange{std::min(range->min, other->min), std::max(range->max, other->max)} : *other;
}

void keep_earlier(std::optional<Position>& position, const std::optional<Position>& other) {
  if (other && (!position || other->fields() < std::as_const(*position).fields())) position = other;
}

}  // namespace layerscope
