#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "tasks/detect/precision.h"
#include "tasks/metric.h"
#include "tasks/picture.h"

namespace layerscope {
namespace {

constexpr float least_score = 0.001F;
// Two sides' boxes are the same object from the first overlap on, and in the same place from the second.
constexpr double same_object_overlap = 0.5;
constexpr double same_place_overlap = 0.9;
// The stand-in follows boxes down to here, as they still shape the tail of the precision curve.
constexpr float least_followed_score = 0.05F;
// mAP's thresholds span overlaps from 0.5 to 1, so a box has lost all when its overlap has lost half. A score must
// move about as far to change places with a false one.
constexpr double most_box_error = 0.5;
constexpr size_t most_drawn_boxes = 50;

std::vector<Detection> confident(std::vector<Detection> boxes) {
  std::erase_if(boxes, [](const Detection& box) { return box.score <= confident_score; });
  return boxes;
}

// For each of `boxes`, the one of `others` that is the same object, or null.
std::vector<const Detection*> partners_of(const std::vector<Detection>& boxes, const std::vector<Detection>& others) {
  std::vector<const Detection*> partners;
  for (const Detection& box : boxes) {
    const Detection* best = nullptr;
    double most = same_object_overlap;
    for (const Detection& other : others) {
      const double share = other.label == box.label ? overlap(box, other) : 0;
      if (share > most && std::ranges::count(partners, &other) == 0) std::tie(best, most) = std::pair(&other, share);
    }
    partners.push_back(best);
  }
  return partners;
}

class DetectMetric final : public Metric {
 public:
  using Metric::Metric;
  std::string name() const override { return "mAP"; }

  SampleScore score(const Answers& answers) const override {
    const std::vector<Detection> reference = reader(answers, answers.reference).detections(least_score);
    const std::vector<Detection> target = reader(answers, answers.target).detections(least_score);
    std::vector<Wanted> wanted;
    if (task.labelled) {
      const PictureShape input = input_shape(answers);
      wanted = wanted_boxes(*truth(answers), request.labels, *task.detector, input.height, input.width);
    } else {
      // A box without an area overlaps nothing, not even itself.
      for (const Detection& box : confident(reference)) {
        if (overlap(box, box) > 0) wanted.push_back({box});
      }
    }
    SampleScore score{
        .sums = {0}, .reference_boxes = match_boxes(reference, wanted), .target_boxes = match_boxes(target, wanted)};
    for (auto* boxes : {&score.reference_boxes, &score.target_boxes}) {
      for (ScoredBox& box : *boxes) {
        box.picture = task.labelled ? truth(answers)->picture : static_cast<int64_t>(answers.sample.index);
        box.group = static_cast<uint8_t>(answers.sample.index % sample_groups);
      }
    }
    for (const Wanted& one : wanted) add(score.sums, one.box.label, truths, one.crowd ? 0 : 1);
    count_changes(confident(reference), confident(target), score);
    return score;
  }

  MetricFigures figures(const TaskTally& tally, size_t left_out) const override {
    const std::vector<double> sums = tally.sums(0, left_out);
    return MetricFigures::of(mean_precision(tally.reference_boxes, sums, overlap_thresholds, left_out),
                             mean_precision(tally.target_boxes, sums, overlap_thresholds, left_out));
  }

  void describe(const TaskTally& tally, TaskResult& result) const override {
    const std::vector<double> sums = tally.sums(0);
    double totals[sum_count] = {};
    for (int64_t label = 0; label < class_count(sums); ++label) {
      const double* of = &sums[label * sum_count];
      if (std::all_of(of, of + sum_count, [](double sum) { return sum == 0; })) continue;
      for (size_t sum = 0; sum < sum_count; ++sum) totals[sum] += of[sum];
      const auto precision = [&](const std::vector<ScoredBox>& boxes) {
        return of[truths] > 0 ? Figure(class_precision(boxes, label, of[truths], overlap_thresholds, sample_groups))
                              : std::nullopt;
      };
      result.classes.push_back({label, task.class_name(label), precision(tally.reference_boxes),
                                precision(tally.target_boxes), std::llround(of[lost]), std::llround(of[gained]),
                                std::llround(of[moved]),
                                of[moved] > 0 ? Figure(of[moved_pixels] / of[moved]) : std::nullopt});
    }
    result.details = {
        {"boxes", totals[shown]}, {"lost", totals[lost]}, {"gained", totals[gained]}, {"moved", totals[moved]}};
    if (totals[moved] > 0) result.details["moved_pixels"] = totals[moved_pixels] / totals[moved];
    if (!result.drop) return;
    result.details["reference_map50"] = mean_precision(tally.reference_boxes, sums, 1, sample_groups);
    result.details["target_map50"] = mean_precision(tally.target_boxes, sums, 1, sample_groups);
  }

  std::optional<Preview> preview(const Answers& answers) const override {
    std::optional<Preview> preview = input_preview(answers);
    if (!preview) return preview;
    preview->reference.boxes = reader(answers, answers.reference).detections(confident_score);
    preview->target.boxes = reader(answers, answers.target).detections(confident_score);
    for (auto* boxes : {&preview->reference.boxes, &preview->target.boxes})
      boxes->resize(std::min(boxes->size(), most_drawn_boxes));
    return preview;
  }

  // How far the scores and the overlaps of the boxes that matter have moved. In a whole output, the coordinates of the
  // empty ground would drown both.
  OutputSums stand_in(const Answers& answers) const override {
    const BoxReader reference = reader(answers, answers.reference);
    const BoxReader target = reader(answers, answers.target);
    OutputSums sums;
    const auto compare_boxes = [&](const Detection& expected, const Detection& box, double score) {
      const double miss = overlap(expected, expected) > 0 ? std::min(1 - overlap(expected, box), most_box_error) : 0;
      const double shift = (std::isfinite(score) ? score : 0) - expected.score;
      sums.merge({.signal = expected.score, .error = shift * shift + expected.score * miss * miss});
    };
    if (task.detector->classes || reference.rows() != target.rows()) {
      const std::vector<Detection> expected = reference.detections(least_followed_score);
      const std::vector<Detection> actual = target.detections(least_score);
      const std::vector<const Detection*> partners = partners_of(expected, actual);
      for (size_t i = 0; i < expected.size(); ++i)
        compare_boxes(expected[i], partners[i] != nullptr ? *partners[i] : expected[i],
                      partners[i] != nullptr ? partners[i]->score : 0);
      return sums;
    }
    for (const auto& [box, row] : reference.candidates(least_followed_score))
      compare_boxes(box, target.box(row), target.score(row, box.label));
    for (const auto& [box, row] : target.candidates(least_followed_score)) {
      const double before = reference.score(row, box.label);
      if (before <= least_followed_score) sums.error += (box.score - before) * (box.score - before);
    }
    return sums;
  }

 private:
  // Each class has these sums.
  enum Sum : size_t { truths, shown, lost, gained, moved, moved_pixels, sum_count };
  static int64_t class_count(const std::vector<double>& sums) { return static_cast<int64_t>(sums.size() / sum_count); }

  static void add(std::vector<double>& sums, int64_t label, Sum sum, double amount) {
    sums.resize(std::max<size_t>(sums.size(), (label + 1) * sum_count));
    sums[label * sum_count + sum] += amount;
  }

  PictureShape input_shape(const Answers& answers) const {
    const PictureShape planned{task.detector->height, task.detector->width};
    return answers.sample.inputs.contains(task.input)
               ? picture_shape(answers.sample.inputs.at(task.input).shape()).value_or(planned)
               : planned;
  }

  BoxReader reader(const Answers& answers, const TensorMap& side) const {
    const PictureShape input = input_shape(answers);
    return {*task.detector, side, input.height, input.width};
  }

  static void count_changes(const std::vector<Detection>& reference, const std::vector<Detection>& target,
                            SampleScore& score) {
    size_t counts[sum_count] = {};
    const auto count = [&](const Detection& box, Sum sum, double change) {
      add(score.sums, box.label, sum, 1);
      counts[sum] += 1;
      score.change += change;
    };
    const std::vector<const Detection*> partners = partners_of(reference, target);
    for (size_t i = 0; i < reference.size(); ++i) {
      const Detection& box = reference[i];
      const Detection* now = partners[i];
      count(box, shown, 0);
      if (now == nullptr) {
        count(box, lost, box.score);
      } else if (overlap(box, *now) < same_place_overlap) {
        count(box, moved, box.score * (1 - overlap(box, *now)));
        add(score.sums, box.label, moved_pixels,
            std::max({std::abs(now->left - box.left), std::abs(now->top - box.top), std::abs(now->right - box.right),
                      std::abs(now->bottom - box.bottom)}));
      }
    }
    for (const Detection& box : target) {
      if (std::ranges::count(partners, &box) == 0) count(box, gained, box.score);
    }
    score.description = fmt::format("boxes: {} lost, {} gained and {} moved, of {}", counts[lost], counts[gained],
                                    counts[moved], counts[shown]);
  }

  // In points, over the first `thresholds` overlaps.
  static double class_precision(const std::vector<ScoredBox>& boxes, int64_t label, double wanted, int thresholds,
                                size_t left_out) {
    const auto of_class =
        std::ranges::equal_range(boxes, label, {}, [](const ScoredBox& box) { return int64_t{box.label}; });
    double sum = 0;
    for (int threshold = 0; threshold < thresholds; ++threshold)
      sum += average_precision(of_class, wanted, threshold, left_out);
    return 100 * sum / thresholds;
  }

  // Over the classes that the truth holds; NaN if there is none.
  static double mean_precision(const std::vector<ScoredBox>& boxes, const std::vector<double>& sums, int thresholds,
                               size_t left_out) {
    double sum = 0;
    double classes = 0;
    for (int64_t label = 0; label < class_count(sums); ++label) {
      const double wanted = sums[label * sum_count + truths];
      if (wanted == 0) continue;
      sum += class_precision(boxes, label, wanted, thresholds, left_out);
      classes += 1;
    }
    return sum / classes;
  }
};

}  // namespace

std::unique_ptr<Metric> detect_metric(const MetricContext& context) { return std::make_unique<DetectMetric>(context); }

}  // namespace layerscope
