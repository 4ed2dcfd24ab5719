#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/units.h"
#include "tasks/metric.h"
#include "tasks/picture.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Float32 rounding alone leaves about this much, and an exact copy must have a figure to go into a mean.
constexpr double exact_si_snr_db = 140;
constexpr double decision_threshold = 0.5;

// Sums of a clean signal s and of an estimate's error e, which keep their digits where the two are close.
enum Moment : size_t { points, sum_s, sum_e, sum_ss, sum_se, sum_ee, moment_count };

void add_moments(const std::vector<double>& clean, const std::vector<double>& estimate, double* sums) {
  for (size_t i = 0; i < clean.size(); ++i) {
    if (!std::isfinite(clean[i])) continue;
    const double s = clean[i];
    const double e = (std::isfinite(estimate[i]) ? estimate[i] : 0) - s;
    const double terms[] = {1, s, e, s * s, s * e, e * e};
    for (size_t moment = 0; moment < moment_count; ++moment) sums[moment] += terms[moment];
  }
}

// With both signals' means taken out. NaN for a clean signal that is constant.
double si_snr_db(const double* sums) {
  const double ss = sums[sum_ss] - sums[sum_s] * sums[sum_s] / sums[points];
  const double se = sums[sum_se] - sums[sum_s] * sums[sum_e] / sums[points];
  const double ee = sums[sum_ee] - sums[sum_e] * sums[sum_e] / sums[points];
  if (!(ss > 1e-12 * sums[sum_ss])) return std::nan("");
  const double signal = (ss + se) * (ss + se) / ss;
  const double decibels = 10 * std::log10(signal / std::max(ee - se * se / ss, 0.0));
  return signal > 1e-20 * ss ? std::clamp(decibels, -exact_si_snr_db, exact_si_snr_db) : -exact_si_snr_db;
}

class SignalMetric final : public Metric {
 public:
  using Metric::Metric;
  std::string name() const override { return "SI-SNR"; }

  SampleScore score(const Answers& answers) const override {
    const auto values = [&](const Tensor& side) {
      return to_doubles(padding.zeroed(task.outputs.front(), side, answers.sample.inputs));
    };
    const std::vector<double> reference = values(ours(answers));
    const std::vector<double> target = values(theirs(answers));
    const std::vector<double> clean = task.labelled ? values(clean_signal(answers)) : reference;
    SampleScore score{.sums = std::vector<double>(sum_count)};
    std::vector<double>& sums = score.sums;
    add_moments(clean, reference, &sums[reference_moments]);
    add_moments(clean, target, &sums[target_moments]);
    const double before = si_snr_db(&sums[reference_moments]);
    const double after = si_snr_db(&sums[target_moments]);
    if (std::isfinite(after)) {
      std::tie(sums[scored], sums[reference_db], sums[target_db]) = std::tuple(1, before, after);
      // Pieces of one signal are near silence at times, where a ratio says little.
      score.change = task.pooled ? sums[size_t{target_moments} + sum_ee] : before - after;
      score.description = task.labelled ? fmt::format("SI-SNR {} dB became {} dB", fixed(before, 1), fixed(after, 1))
                                        : fmt::format("SI-SNR {} dB", fixed(after, 1));
    }
    for (size_t i = 0; task.probabilities && i < reference.size(); ++i) {
      sums[decisions] += 1;
      if (!std::isnan(target[i]) && (reference[i] > decision_threshold) == (target[i] > decision_threshold)) continue;
      sums[flipped] += 1;
      score.change = std::isnan(target[i] - reference[i]) ? 1 : std::abs(target[i] - reference[i]);
      score.description = fmt::format("{:.3f} became {:.3f}", reference[i], target[i]);
    }
    return score;
  }

  MetricFigures figures(const TaskTally& tally, size_t left_out) const override {
    const std::vector<double> sums = tally.sums(sum_count, left_out);
    MetricFigures figures =
        task.pooled ? MetricFigures::of(si_snr_db(&sums[reference_moments]), si_snr_db(&sums[target_moments]))
                    : MetricFigures::of(sums[reference_db] / sums[scored], sums[target_db] / sums[scored]);
    if (task.labelled) return figures;
    // Against itself the reference has no figure to drop from.
    return {.target = figures.target,
            .drop = sums[decisions] > 0 ? Figure(100 * sums[flipped] / sums[decisions]) : std::nullopt};
  }

  void describe(const TaskTally& tally, TaskResult& result) const override {
    const std::vector<double> sums = tally.sums(sum_count);
    if (sums[decisions] == 0) return;
    result.details = {{"decisions", sums[decisions]}, {"flipped", sums[flipped]}};
    if (!task.labelled) result.interval = share_interval(sums[flipped], sums[decisions]);
  }

  std::optional<Preview> preview(const Answers& answers) const override {
    const Preview preview{.reference = {draw_tensor(ours(answers), ours(answers), is_bgr())},
                          .target = {draw_tensor(theirs(answers), ours(answers), is_bgr())}};
    return preview.reference.picture ? preview : input_preview(answers);
  }

 private:
  enum Sum : size_t {
    reference_moments = 0,
    target_moments = moment_count,
    scored = 2 * moment_count,
    reference_db,
    target_db,
    decisions,
    flipped,
    sum_count
  };

  Tensor clean_signal(const Answers& answers) const {
    const Path& file = truth(answers)->array;
    const Tensor clean = read_label_array(file);
    if (without_ones(clean.shape()) != without_ones(ours(answers).shape())) {
      fail("{}: has shape {}, but the output '{}' has {}; expected the clean signal in that shape", file.string(),
           to_string(clean.shape()), task.outputs.front(), to_string(ours(answers).shape()));
    }
    return clean.reshaped(ours(answers).shape());
  }
};

}  // namespace

std::unique_ptr<Metric> signal_metric(const MetricContext& context) { return std::make_unique<SignalMetric>(context); }

}  // namespace layerscope
