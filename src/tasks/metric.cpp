#include "tasks/metric.h"

#include <algorithm>
#include <cmath>

#include "tasks/picture.h"
#include "tensor/convert.h"

namespace layerscope {

MetricFigures MetricFigures::of(double reference, double target) {
  if (!std::isfinite(reference) || !std::isfinite(target)) return {};
  return {reference, target, reference - target};
}

OutputSums Metric::stand_in(const Answers& answers) const {
  OutputSums sums;
  for (const std::string& name : task.outputs) {
    const auto unpadded = [&](const TensorMap& side) {
      return padding.zeroed(name, side.at(name), answers.sample.inputs);
    };
    const OutputSums one = OutputSums::of(unpadded(answers.reference), unpadded(answers.target));
    // Several outputs weigh the same, whatever their scales.
    sums.merge(task.outputs.size() == 1
                   ? one
                   : OutputSums{.signal = 1, .error = one.share(), .lost = one.lost, .non_finite = one.non_finite});
  }
  return sums;
}

Tensor Metric::theirs(const Answers& answers) const {
  const Tensor& given = answers.target.at(task.outputs.front());
  const Tensor& expected = ours(answers);
  if (given.shape() == expected.shape()) return convert(given, DType::f32);
  return Tensor::from(expected.shape(), std::vector<float>(expected.size(), std::nanf("")));
}

const Truth* Metric::truth(const Answers& answers) const {
  return task.labelled ? &request.labels.samples.at(answers.sample.index) : nullptr;
}

std::optional<Preview> Metric::input_preview(const Answers& answers) const {
  if (!answers.sample.inputs.contains(task.input)) return std::nullopt;
  const Tensor& input = answers.sample.inputs.at(task.input);
  const PictureShape shape = picture_shape(input.shape()).value_or(PictureShape());
  const Preview preview{draw_tensor(input, input, is_bgr()), shape.height, shape.width};
  return preview.input ? std::optional(preview) : std::nullopt;
}

std::unique_ptr<Metric> make_metric(const MetricContext& context) {
  switch (context.task.kind) {
    case TaskKind::classify:
      return classify_metric(context);
    case TaskKind::detect:
      return detect_metric(context);
    case TaskKind::segment:
      return segment_metric(context);
    case TaskKind::embed:
      return embed_metric(context);
    case TaskKind::tokens:
      return tokens_metric(context);
    case TaskKind::signal:
      return signal_metric(context);
    case TaskKind::custom:
      return custom_metric(context);
    case TaskKind::ignore:
      break;
  }
  return nullptr;
}

ValueRange share_interval(double count, double total) {
  constexpr double z = 1.96;
  const double centre = (count + z * z / 2) / (total + z * z);
  const double radius = z * std::sqrt(count * (total - count) / total + z * z / 4) / (total + z * z);
  return {100 * std::max(centre - radius, 0.0), 100 * std::min(centre + radius, 1.0)};
}

}  // namespace layerscope
