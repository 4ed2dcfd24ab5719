#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tasks/metric.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

class EmbedMetric final : public Metric {
 public:
  using Metric::Metric;
  std::string name() const override { return "cosine"; }

  SampleScore score(const Answers& answers) const override {
    const std::vector<double> found = cosines(answers);
    SampleScore score{.sums = {static_cast<double>(found.size()), 0}};
    for (const double cosine : found) {
      score.sums[1] += cosine;
      score.change = std::max(score.change, 1 - cosine);
    }
    score.description = fmt::format("cosine {:.4f}", 1 - score.change);
    return score;
  }

  MetricFigures figures(const TaskTally& tally, size_t left_out) const override {
    const std::vector<double> sums = tally.sums(2, left_out);
    return MetricFigures::of(100, 100 * sums[1] / sums[0]);
  }

  void describe(const TaskTally& tally, TaskResult& result) const override {
    if (!tally.changed.empty()) result.details["worst"] = 100 * (1 - tally.changed.front().change);
  }

  std::optional<Preview> preview(const Answers& answers) const override { return input_preview(answers); }

  // The squared distance between the unit vectors.
  OutputSums stand_in(const Answers& answers) const override {
    OutputSums sums;
    for (const double cosine : cosines(answers)) sums.merge({.signal = 1, .error = 2 * (1 - cosine)});
    return sums;
  }

 private:
  // One for each item of the batch. NaN, and zeros on one side, count as 0.
  std::vector<double> cosines(const Answers& answers) const {
    const Shape& shape = ours(answers).shape();
    if (ours(answers).size() == 0) return {};
    const auto values = [&](const Tensor& side) {
      return to_doubles(padding.zeroed(task.outputs.front(), side, answers.sample.inputs));
    };
    const std::vector<double> reference = values(ours(answers));
    const std::vector<double> target = values(theirs(answers));
    const size_t item_size = reference.size() / (shape.size() > 1 ? shape[0] : 1);
    // A sequence of vectors is summed over its tokens, which has the direction of their mean.
    const size_t width = shape.size() == 3 && shape[2] > 1 ? shape[2] : item_size;
    std::vector<double> found;
    for (size_t first = 0; first < reference.size(); first += item_size) {
      std::vector<std::pair<double, double>> pooled(width);
      for (size_t i = first; i < first + item_size; i += width) {
        for (size_t at = 0; at < width; ++at)
          pooled[at] = {pooled[at].first + reference[i + at], pooled[at].second + target[i + at]};
      }
      double products = 0;
      double our_squares = 0;
      double their_squares = 0;
      for (const auto& [r, t] : pooled) {
        products += r * t;
        our_squares += r * r;
        their_squares += t * t;
      }
      const double cosine = our_squares + their_squares == 0 ? 1 : products / std::sqrt(our_squares * their_squares);
      found.push_back(std::isfinite(cosine) ? std::min(cosine, 1.0) : 0);
    }
    return found;
  }
};

}  // namespace

std::unique_ptr<Metric> embed_metric(const MetricContext& context) { return std::make_unique<EmbedMetric>(context); }

}  // namespace layerscope
