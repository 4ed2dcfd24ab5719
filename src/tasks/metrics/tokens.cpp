#include <fmt/format.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "stats/mask.h"
#include "stats/sums.h"
#include "tasks/class_counts.h"
#include "tasks/metric.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

class TokensMetric final : public Metric {
 public:
  using Metric::Metric;
  std::string name() const override { return "top-1 agreement"; }

  SampleScore score(const Answers& answers) const override {
    const Tensor reference = convert(ours(answers), DType::f32);
    const Tensor target = theirs(answers);
    const std::vector<uint8_t> padded = padding.places(task.outputs.front(), reference.shape(), answers.sample.inputs);
    const auto width = static_cast<size_t>(reference.shape().back());
    SampleScore score{.sums = std::vector<double>(sum_count)};
    for (size_t first = 0; first < reference.size(); first += width) {
      if (!padded.empty() && padded[first] != 0) continue;
      const std::span<const float> expected = reference.values<float>().subspan(first, width);
      const std::span<const float> actual = target.values<float>().subspan(first, width);
      const int64_t choice = top_class(expected);
      score.sums[positions] += 1;
      const int64_t pick = top_class(actual);
      score.sums[agreed] += choice >= 0 && choice == pick ? 1 : 0;
      const double divergence = std::min(choice, pick) >= 0 ? divergence_of(expected, actual) : std::nan("");
      score.sums[std::isfinite(divergence) ? divergences : undefined] += std::isfinite(divergence) ? divergence : 1;
    }
    const double differing = score.sums[positions] - score.sums[agreed];
    score.change = differing / std::max(score.sums[positions], 1.0);
    score.description = fmt::format("{} of {} tokens differ", differing, score.sums[positions]);
    return score;
  }

  MetricFigures figures(const TaskTally& tally, size_t left_out) const override {
    const std::vector<double> sums = tally.sums(sum_count, left_out);
    return MetricFigures::of(100, 100 * sums[agreed] / sums[positions]);
  }

  void describe(const TaskTally& tally, TaskResult& result) const override {
    if (!result.drop) return;
    const std::vector<double> sums = tally.sums(sum_count);
    result.details["tokens"] = sums[positions];
    if (sums[undefined] == 0) result.details["kl_divergence"] = sums[divergences] / sums[positions];
    // Independent tokens would give the narrowest interval that can be right.
    widen(result.interval, share_interval(sums[positions] - sums[agreed], sums[positions]));
  }

  // Only the differences between a position's logits matter.
  OutputSums stand_in(const Answers& answers) const override {
    const auto centred = [&](const Tensor& side) {
      Tensor logits = convert(side, DType::f32).clone();
      const int64_t width = std::max<int64_t>(logits.shape().back(), 1);
      Eigen::Map<Eigen::ArrayXXf> rows(logits.mutable_values<float>().data(), width,
                                       static_cast<int64_t>(logits.size()) / width);
      // Masked words would swamp the mean.
      if (rows.size() > 0 && rows.minCoeff() > mask_ceiling) rows.rowwise() -= rows.colwise().mean().eval();
      return padding.zeroed(task.outputs.front(), logits, answers.sample.inputs);
    };
    return OutputSums::of(centred(ours(answers)), centred(theirs(answers)));
  }

 private:
  enum Sum : size_t { positions, agreed, divergences, undefined, sum_count };

  Eigen::ArrayXf log_probabilities(std::span<const float> scores) const {
    constexpr float least_probability = 1e-12F;
    const Eigen::Map<const Eigen::ArrayXf> row(scores.data(), std::ssize(scores));
    if (task.probabilities) return row.max(least_probability).log();
    const Eigen::ArrayXf shifted = (row - row.maxCoeff()).max(static_cast<float>(mask_ceiling));
    return shifted - static_cast<float>(std::log(shifted.exp().cast<double>().sum()));
  }

  // Of the target from the reference, in nats.
  double divergence_of(std::span<const float> expected, std::span<const float> actual) const {
    const Eigen::ArrayXf p = log_probabilities(expected);
    return std::max((p.exp() * (p - log_probabilities(actual))).cast<double>().sum(), 0.0);
  }
};

}  // namespace

std::unique_ptr<Metric> tokens_metric(const MetricContext& context) { return std::make_unique<TokensMetric>(context); }

}  // namespace layerscope
