#include <fmt/format.h>

#include <cmath>

#include "base/error.h"
#include "tasks/metric.h"

namespace layerscope {
namespace {

class CustomMetric final : public Metric {
 public:
  using Metric::Metric;
  std::string name() const override { return task.reading; }

  SampleScore score(const Answers& answers) const override {
    const bool has_class = request.labels.kind == LabelKind::classes;
    const auto label = has_class ? std::optional(request.labels.samples.at(answers.sample.index).label) : std::nullopt;
    const auto value_of = [&](const TensorMap& outputs, const char* side) {
      const double value = request.metric(outputs, answers.sample, answers.reference, label);
      if (!std::isfinite(value))
        fail("{} returned {} for the {} on '{}'; expected a finite number", name(), value, side, answers.sample.name);
      return value;
    };
    const double before = value_of(answers.reference, "float model");
    const double after = value_of(answers.target, "target");
    return {{1, before, after}, before - after, fmt::format("{:.4g} became {:.4g}", before, after)};
  }

  MetricFigures figures(const TaskTally& tally, size_t left_out) const override {
    const std::vector<double> sums = tally.sums(3, left_out);
    return MetricFigures::of(sums[1] / sums[0], sums[2] / sums[0]);
  }

  std::optional<Preview> preview(const Answers& answers) const override { return input_preview(answers); }
};

}  // namespace

std::unique_ptr<Metric> custom_metric(const MetricContext& context) { return std::make_unique<CustomMetric>(context); }

}  // namespace layerscope
