#pragma once

#include <functional>
#include <memory>

#include "tasks/output_sums.h"
#include "tasks/padding.h"
#include "tasks/tally.h"
#include "tasks/task.h"

namespace layerscope {

// Both sides' outputs for one sample, under the reference's names and in its layouts.
struct Answers {
  Sample sample;
  TensorMap reference;
  TensorMap target;
};

// What one sample adds to a task's tally.
struct SampleScore {
  std::vector<double> sums;
  double change = 0;  // Above 0 if the sample is worth showing.
  std::string description;
  std::vector<ScoredBox> reference_boxes;
  std::vector<ScoredBox> target_boxes;
};

struct MetricFigures {
  Figure reference;
  Figure target;
  Figure drop;

  static MetricFigures of(double reference, double target);
};

// What a metric works from. All of it must outlive the metric.
struct MetricContext {
  const Task& task;
  const TaskRequest& request;
  const Padding& padding;
};

// One kind of task. To add one, derive from this in a file under metrics/, and list it in `make_metric`.
class Metric : protected MetricContext {
 public:
  explicit Metric(const MetricContext& context) : MetricContext(context) {}
  virtual ~Metric() = default;

  virtual std::string name() const = 0;
  // The answers hold all of the task's outputs.
  virtual SampleScore score(const Answers& answers) const = 0;
  // Without the samples of one group; `sample_groups` leaves none out.
  virtual MetricFigures figures(const TaskTally& tally, size_t left_out) const = 0;
  // Adds the details, and may replace the interval. `result` has its figures.
  virtual void describe(const TaskTally& /*tally*/, TaskResult& /*result*/) const {}
  virtual std::optional<Preview> preview(const Answers& /*answers*/) const { return std::nullopt; }
  // An error that grows smoothly with the harm to the metric, and adds up over independent causes.
  virtual OutputSums stand_in(const Answers& answers) const;

 protected:
  const Tensor& ours(const Answers& answers) const { return answers.reference.at(task.outputs.front()); }
  // In float32 and in the reference's shape. If the shapes differ, it is all NaN, which agrees with nothing.
  Tensor theirs(const Answers& answers) const;
  // Null if the task has no labels.
  const Truth* truth(const Answers& answers) const;
  // With only the sample's input drawn. Empty if that is no picture or sound.
  std::optional<Preview> input_preview(const Answers& answers) const;
  bool is_bgr() const { return to_lower(request.labels.image.channel_order) == "bgr"; }
};

// Null for `ignore`.
std::unique_ptr<Metric> make_metric(const MetricContext& context);
std::unique_ptr<Metric> classify_metric(const MetricContext& context);
std::unique_ptr<Metric> detect_metric(const MetricContext& context);
std::unique_ptr<Metric> segment_metric(const MetricContext& context);
std::unique_ptr<Metric> embed_metric(const MetricContext& context);
std::unique_ptr<Metric> tokens_metric(const MetricContext& context);
std::unique_ptr<Metric> signal_metric(const MetricContext& context);
std::unique_ptr<Metric> custom_metric(const MetricContext& context);

// Wilson's 95% interval of a share, in points. Unlike the spread between groups, it holds where nothing happened.
ValueRange share_interval(double count, double total);

}  // namespace layerscope
