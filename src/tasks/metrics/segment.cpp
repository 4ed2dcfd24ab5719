#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "tasks/class_map.h"
#include "tasks/metric.h"
#include "tasks/picture.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Pascal VOC and Cityscapes mark with this the pixels that do not count.
constexpr int64_t void_class = 255;
// Bounds the sums of a map that holds class numbers itself.
constexpr int64_t most_mapped_classes = 4096;

class SegmentMetric final : public Metric {
 public:
  using Metric::Metric;
  std::string name() const override { return "mIoU"; }

  SampleScore score(const Answers& answers) const override {
    const auto [reference, target] = maps_of(answers);
    SampleScore score{.sums = {0}};
    const auto count = [&](int64_t right, size_t cell) {
      count_pixel(right, reference.classes[cell], 0, score.sums);
      count_pixel(right, target.classes[cell], 1, score.sums);
    };
    size_t changed = 0;
    for (size_t cell = 0; cell < reference.classes.size(); ++cell) {
      changed += reference.classes[cell] != target.classes[cell] ? 1 : 0;
      if (!task.labelled) count(reference.classes[cell], cell);
    }
    if (task.labelled) for_each_labelled_pixel(answers, reference, count);
    score.change = static_cast<double>(changed) / static_cast<double>(std::max<size_t>(reference.classes.size(), 1));
    score.description = fmt::format("{:.2g}% of the pixels changed class", 100 * score.change);
    return score;
  }

  MetricFigures figures(const TaskTally& tally, size_t left_out) const override {
    double totals[2] = {};
    double counts[2] = {};
    for (const ClassResult& row : class_rows(tally.sums(0, left_out))) {
      for (const auto& [side, iou] : {std::pair(0, row.reference), {1, row.target}}) {
        totals[side] += iou.value_or(0);
        counts[side] += iou ? 1 : 0;
      }
    }
    return MetricFigures::of(totals[0] / counts[0], totals[1] / counts[1]);
  }

  void describe(const TaskTally& tally, TaskResult& result) const override {
    result.classes = class_rows(tally.sums(0));
  }

  std::optional<Preview> preview(const Answers& answers) const override {
    const auto [reference, target] = maps_of(answers);
    Preview preview = input_preview(answers).value_or(Preview());
    preview.reference.overlay = draw_classes(reference.classes, reference.height, reference.width);
    preview.target.overlay = draw_classes(target.classes, target.height, target.width);
    return preview;
  }

 private:
  // Each class has these sums for the reference, and then for the target.
  enum Sum : size_t { common, either, sum_count };
  static size_t place(int64_t label, size_t side) { return (2 * label + side) * sum_count; }

  static void count_pixel(int64_t right, int64_t given, size_t side, std::vector<double>& sums) {
    if (right < 0 || right >= most_mapped_classes) return;
    if (given >= most_mapped_classes) given = -1;
    if (const size_t needed = place(std::max(right, given) + 1, 0); sums.size() < needed) sums.resize(needed);
    sums[place(right, side) + either] += 1;
    if (given >= 0) sums[place(given, side) + (given == right ? common : either)] += 1;
  }

  std::pair<ClassMap, ClassMap> maps_of(const Answers& answers) const {
    return {class_map(ours(answers), task),
            class_map(convert(theirs(answers), is_float(ours(answers).dtype()) ? DType::f32 : DType::i64), task)};
  }

  // A class that neither the truth nor a side has gets no figure on that side.
  std::vector<ClassResult> class_rows(const std::vector<double>& sums) const {
    std::vector<ClassResult> rows;
    for (int64_t label = 0; place(label + 1, 0) <= sums.size(); ++label) {
      const auto iou = [&](size_t side) {
        const double* of = &sums[place(label, side)];
        return of[either] > 0 ? Figure(100 * of[common] / of[either]) : std::nullopt;
      };
      if (iou(0) || iou(1)) rows.push_back({label, task.class_name(label), iou(0), iou(1)});
    }
    return rows;
  }

  // The mask lies on the input as the picture did, and each of its pixels takes the nearest cell of the map.
  template <typename Visit>
  void for_each_labelled_pixel(const Answers& answers, const ClassMap& map, const Visit& visit) const {
    const Path& file = truth(answers)->array;
    const Tensor mask = read_label_array(file);
    const Shape sizes = without_ones(mask.shape());
    if (sizes.size() != 2)
      fail("{}: has shape {}; expected a mask of height x width", file.string(), to_string(mask.shape()));
    PictureShape canvas{map.height, map.width};
    if (answers.sample.inputs.contains(task.input))
      canvas = picture_shape(answers.sample.inputs.at(task.input).shape()).value_or(canvas);
    const PictureFrame frame = picture_frame(sizes[0], sizes[1], canvas.height, canvas.width, request.labels.image);
    const auto cell_of = [](int64_t pixel, double scale, double offset, int64_t side, int64_t cells) {
      const double at = ((static_cast<double>(pixel) + 0.5) * scale + offset) / static_cast<double>(side);
      return at >= 0 && at < 1 ? static_cast<int64_t>(at * static_cast<double>(cells)) : -1;
    };
    std::vector<int64_t> columns(sizes[1]);
    for (int64_t x = 0; x < sizes[1]; ++x) columns[x] = cell_of(x, frame.x_scale, frame.left, canvas.width, map.width);
    const std::vector<int64_t> labels = to_int64s(mask);
    for (int64_t y = 0; y < sizes[0]; ++y) {
      const int64_t row = cell_of(y, frame.y_scale, frame.top, canvas.height, map.height);
      for (int64_t x = 0; row >= 0 && x < sizes[1]; ++x) {
        int64_t label = labels[y * sizes[1] + x];
        if (map.is_binary && label == void_class) label = 1;
        if (columns[x] < 0 || (label == void_class && map.count.value_or(0) <= void_class)) continue;
        if (map.count && label >= *map.count) {
          fail(
              "{}: holds the class {}, but '{}' has the classes 0 to {}. Number the masks from 0, with {} for pixels "
              "to leave out",
              file.string(), label, task.outputs.front(), *map.count - 1, void_class);
        }
        visit(label, row * map.width + columns[x]);
      }
    }
  }
};

}  // namespace

std::unique_ptr<Metric> segment_metric(const MetricContext& context) {
  return std::make_unique<SegmentMetric>(context);
}

}  // namespace layerscope
