#include "stats/pair_stats.h"

#include <algorithm>
#include <cmath>

namespace layerscope {
namespace {

Figure if_finite(double value) { return std::isfinite(value) ? Figure(value) : std::nullopt; }
Figure mean_of(double sum, int64_t count) { return if_finite(sum / static_cast<double>(count)); }

bool is_all_zero(const std::optional<ValueRange>& range) { return range && range->min == 0 && range->max == 0; }

bool is_beyond_float64(const Sums& sums) {
  const auto lost = [](double squares, bool is_zero) { return !is_zero && !std::isnormal(squares); };
  return lost(sums.energy.signal, is_all_zero(sums.reference_range)) ||
         lost(sums.target_squares, is_all_zero(sums.target_range)) || lost(sums.energy.noise, sums.max_error == 0);
}

Figure cosine_of(const Sums& sums) {
  const double r = std::sqrt(sums.energy.signal);
  const double t = std::sqrt(sums.target_squares);
  // Near 1 the sum of products loses the digits that matter, while the law of cosines keeps them.
  const bool is_close = sums.energy.noise < sums.energy.signal / 4;
  const Figure cosine =
      if_finite(is_close ? 1 - (sums.energy.noise - (r - t) * (r - t)) / r / t / 2 : sums.products / r / t);
  return cosine ? Figure(std::clamp(*cosine, -1.0, 1.0)) : std::nullopt;
}

// Dead channels have no SQNR, and come last: after a ReLU they are common and their errors tiny.
std::optional<Extreme> worst_channel_of(const std::vector<Energy>& channels) {
  const auto rank = [](const Energy& channel) {
    return std::tuple(!(channel.noise > 0), channel.signal == 0, channel.signal / channel.noise);
  };
  const auto worst = std::ranges::min_element(channels, {}, rank);
  if (worst == channels.end() || worst->noise == 0) return std::nullopt;
  return Extreme{worst - channels.begin(), worst->sqnr_db()};
}

Figures counts_of(const Tally& tally) {
  const Exclusions& excluded = tally.exclusions;
  return {.samples = tally.samples,
          .elements = tally.elements,
          .reference_range = tally.sums.reference_range,
          .target_range = tally.sums.target_range,
          .mismatches = tally.sums.mismatches,
          .first_mismatch = tally.first_mismatch,
          .reference_non_finite = excluded.reference_non_finite,
          .target_non_finite = excluded.target_non_finite,
          .non_finite_mismatches = excluded.non_finite_mismatches,
          .first_non_finite_mismatch = excluded.first_non_finite_mismatch,
          .masked = excluded.masked,
          .masked_target_max = excluded.masked_target_max,
          .shape_mismatches = tally.shape_mismatches};
}

void set_pooled(const Tally& tally, Figures& figures) {
  const Sums& sums = tally.sums;
  figures.sqnr_db = sums.energy.sqnr_db();
  figures.cosine = cosine_of(sums);
  figures.mse = mean_of(sums.energy.noise, sums.scored);
  figures.relative_euclidean = if_finite(std::sqrt(sums.energy.noise) / std::sqrt(sums.energy.signal));
  figures.mean_abs_error = mean_of(sums.abs_errors, sums.scored);
  figures.mean_abs_percent_error = mean_of(100 * sums.relative_errors, sums.nonzero);
  if (const Figure mean_square = mean_of(tally.steps.squares, tally.steps.count)) {
    figures.rms_error_steps = if_finite(std::sqrt(*mean_square));
    figures.max_error_steps = if_finite(tally.steps.max);
  }
}

void set_details(const Tally& tally, const StatsPlan& plan, Figures& figures) {
  if (tally.worst_sample_energy.noise > 0) {
    figures.worst_sample = Extreme{tally.worst_sample, tally.worst_sample_energy.sqnr_db()};
  }
  if (!tally.channels.empty()) figures.channel_axis = plan.channel_axis;
  figures.worst_channel = worst_channel_of(tally.channels);
  if (plan.encoding && (plan.encoding->scale.size() <= 1 || tally.steps.count > 0)) {
    const int64_t judged = tally.elements - figures.masked - figures.reference_non_finite;
    figures.clipped_share = mean_of(static_cast<double>(tally.sums.clipped), judged);
  }
  if (!plan.plot_range) return;
  figures.histogram = tally.subset.histogram(*plan.plot_range);
  if (figures.mean_abs_error) figures.median_abs_error = tally.subset.median_error(*plan.plot_range);
  figures.scatter = tally.subset.scatter(tally.outliers);
  figures.by_channel = channel_curve(tally.channels);
  figures.by_sample = tally.series.curve();
}

}  // namespace

void PairStats::add(const Tensor& reference, const Tensor& target, const StatsPlan& plan, size_t sample) {
  if (reference.shape() != target.shape()) {
    ++tally.shape_mismatches;
    return;
  }
  Tally one = tally_sample(reference, target, plan, static_cast<int64_t>(sample));
  if (tally.samples == 0 && tally.shape_mismatches == 0) {
    tally = std::move(one);
  } else {
    tally.add(one);
  }
}

void PairStats::merge(const PairStats& other) { tally.add(other.tally); }

Figures PairStats::figures(const StatsPlan& plan) const {
  Figures figures = counts_of(tally);
  const Sums& sums = tally.sums;
  const bool non_finite = figures.reference_non_finite > 0 || figures.target_non_finite > 0;
  const bool scored = sums.scored > 0 && !tally.not_float && !non_finite;
  const bool beyond = scored && is_beyond_float64(sums);
  for (const auto& [applies, name] : {std::pair{non_finite, Flag::non_finite},
                                      {figures.masked > 0, Flag::mask},
                                      {tally.not_float, Flag::not_float},
                                      {tally.shape_mismatches > 0, Flag::shape_mismatch},
                                      {scored && is_all_zero(sums.reference_range), Flag::zero_reference},
                                      {scored && is_all_zero(sums.target_range), Flag::zero_target},
                                      {tally.samples > 0 && tally.elements == 0, Flag::empty},
                                      {beyond, Flag::beyond_float64}}) {
    if (applies) figures.flags.emplace_back(name);
  }
  if (!tally.outliers.points.empty()) {
    figures.max_error_at = Position{tally.outliers.points[0].sample, tally.outliers.points[0].place};
  }
  if (tally.shape_mismatches == 0) {
    if (sums.scored > 0 && !non_finite) figures.max_abs_error = if_finite(sums.max_error);
    if (non_finite && !tally.not_float) figures.finite_sqnr_db = sums.energy.sqnr_db();
    if (scored && !beyond) set_pooled(tally, figures);
  }
  if (!tally.not_float) set_details(tally, plan, figures);
  return figures;
}

Figures compare(const Tensor& reference, const Tensor& target, const StatsPlan& plan) {
  PairStats stats;
  stats.add(reference, target, plan);
  return stats.figures(plan);
}

}  // namespace layerscope
