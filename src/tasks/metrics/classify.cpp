#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tasks/class_counts.h"
#include "tasks/metric.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

class ClassifyMetric final : public Metric {
 public:
  using Metric::Metric;
  std::string name() const override { return "top-1"; }

  SampleScore score(const Answers& answers) const override {
    const bool has_scores = is_float(ours(answers).dtype());
    const Tensor sides[] = {convert(ours(answers), DType::f32), theirs(answers)};
    const std::vector<int64_t> expected = has_scores ? top_classes(sides[0]) : to_int64s(sides[0]);
    const std::vector<int64_t> actual = has_scores ? top_classes(sides[1]) : to_int64s(sides[1]);
    SampleScore score{.sums = std::vector<double>(sum_count)};
    for (size_t row = 0; row < expected.size(); ++row) {
      const int64_t right = task.labelled ? truth(answers)->label : expected[row];
      const size_t classes = sides[0].size() / expected.size();
      const auto scores = [&](int side) { return sides[side].values<float>().subspan(row * classes, classes); };
      const bool was_right = right >= 0 && expected[row] == right;
      const bool is_right = right >= 0 && actual[row] == right;
      const bool facts[] = {true,
                            was_right,
                            is_right,
                            was_right && !is_right,
                            expected[row] != actual[row],
                            classes > top_few,
                            is_among_top(scores(0), right),
                            is_among_top(scores(1), right)};
      for (size_t i = 0; i < sum_count; ++i) score.sums[i] += facts[i] ? 1 : 0;
      if (expected[row] == actual[row]) continue;
      // The surer the float model was, the less the change is a matter of chance.
      const double margin = has_scores && std::min(expected[row], actual[row]) >= 0
                                ? scores(0)[expected[row]] - scores(0)[actual[row]]
                                : 0;
      score.change += (was_right ? 2 : 1) + (std::isfinite(margin) ? margin / (1 + margin) : 1);
      score.description = fmt::format("class {} became {}{}", task.class_name(expected[row]),
                                      actual[row] < 0 ? "NaN" : task.class_name(actual[row]),
                                      task.labelled ? "; the label is " + task.class_name(right) : "");
    }
    return score;
  }

  MetricFigures figures(const TaskTally& tally, size_t left_out) const override {
    const std::vector<double> sums = tally.sums(sum_count, left_out);
    return MetricFigures::of(100 * sums[reference_right] / sums[rows], 100 * sums[target_right] / sums[rows]);
  }

  void describe(const TaskTally& tally, TaskResult& result) const override {
    if (!result.drop) return;
    const std::vector<double> sums = tally.sums(sum_count);
    result.details["changed"] = sums[changed];
    if (sums[with_top_few] > 0) {
      result.details["reference_top5"] = 100 * sums[reference_top_few] / sums[rows];
      result.details["target_top5"] = 100 * sums[target_top_few] / sums[rows];
    }
    // The drop is the share that went wrong less the share that came right; their intervals combine as Newcombe's do.
    const double came_right = sums[target_right] - sums[reference_right] + sums[went_wrong];
    const ValueRange lost = share_interval(sums[went_wrong], sums[rows]);
    const ValueRange won = task.labelled ? share_interval(came_right, sums[rows]) : ValueRange();
    const double loss = 100 * sums[went_wrong] / sums[rows];
    const double gain = 100 * came_right / sums[rows];
    result.interval = {*result.drop - std::hypot(loss - lost.min, won.max - gain),
                       *result.drop + std::hypot(lost.max - loss, gain - won.min)};
  }

  std::optional<Preview> preview(const Answers& answers) const override { return input_preview(answers); }

 private:
  enum Sum : size_t {
    rows,
    reference_right,
    target_right,
    went_wrong,
    changed,
    with_top_few,
    reference_top_few,
    target_top_few,
    sum_count
  };
  static constexpr size_t top_few = 5;

  // Of equal scores, the earlier class comes first.
  static bool is_among_top(std::span<const float> scores, int64_t label) {
    if (label < 0 || label >= std::ssize(scores) || std::isnan(scores[label])) return false;
    size_t ahead = 0;
    for (int64_t other = 0; other < std::ssize(scores); ++other)
      ahead += scores[other] > scores[label] || (scores[other] == scores[label] && other < label) ? 1 : 0;
    return ahead < top_few;
  }
};

}  // namespace

std::unique_ptr<Metric> classify_metric(const MetricContext& context) {
  return std::make_unique<ClassifyMetric>(context);
}

}  // namespace layerscope
