#include "tasks/detect/layout.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr double nms_overlap = 0.7;
// COCO counts this many boxes of each class in a picture.
constexpr size_t most_boxes_of_a_class = 100;
// Bounds the class numbers of a list that is broken.
constexpr float most_listed_classes = 10000;

}  // namespace

std::vector<std::string> DetectorLayout::outputs() const {
  std::vector<std::string> names;
  for (const auto& name : {std::optional(boxes.output), std::optional(scores.output),
                           classes ? std::optional(classes->output) : std::nullopt, count}) {
    if (name && std::ranges::count(names, *name) == 0) names.push_back(*name);
  }
  return names;
}

BoxTable::BoxTable(const BoxColumns& columns, const TensorMap& outputs)
    : floats_(convert(outputs.at(columns.output), DType::f32)),
      rows_(columns.width > 0 && columns.first >= 0 && columns.first + columns.count <= columns.width
                ? static_cast<int64_t>(floats_.size()) / columns.width
                : 0),
      row_step_(columns.transposed ? 1 : columns.width),
      column_step_(columns.transposed ? rows_ : 1),
      first_(rows_ > 0 ? floats_.values<float>().data() + columns.first * column_step_ : nullptr) {}

BoxReader::BoxReader(const DetectorLayout& layout, const TensorMap& outputs, int64_t height, int64_t width)
    : layout_(&layout),
      boxes_(layout.boxes, outputs),
      scores_(layout.scores, outputs),
      rows_(std::min(boxes_.rows(), scores_.rows())),
      x_scale_(layout.normalized ? static_cast<float>(width) : 1),
      y_scale_(layout.normalized ? static_cast<float>(height) : 1) {
  if (layout.objectness) rows_ = std::min(rows_, objectness_.emplace(*layout.objectness, outputs).rows());
  if (layout.classes) rows_ = std::min(rows_, classes_.emplace(*layout.classes, outputs).rows());
  if (layout.count && outputs.at(*layout.count).size() > 0)
    rows_ = std::clamp<int64_t>(to_int64s(outputs.at(*layout.count))[0], 0, rows_);
  for (int64_t row = 0; layout.score_form == ScoreForm::softmax && row < rows_; ++row) {
    double sum = 0;
    for (int64_t column = 0; column < layout.scores.count; ++column)
      sum += std::exp(static_cast<double>(scores_.at(row, column)));
    log_sums_.push_back(static_cast<float>(std::log(sum)));
  }
}

Detection BoxReader::box(int64_t row) const {
  const float a = boxes_.at(row, 0);
  const float b = boxes_.at(row, 1);
  const float c = boxes_.at(row, 2);
  const float d = boxes_.at(row, 3);
  Detection box{a, b, c, d};
  if (layout_->form == BoxForm::cxcywh) box = {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  if (layout_->form == BoxForm::yxyx) box = {b, a, d, c};
  if (layout_->form == BoxForm::xywh) box = {a, b, a + c, b + d};
  return {box.left * x_scale_, box.top * y_scale_, box.right * x_scale_, box.bottom * y_scale_};
}

float BoxReader::score(int64_t row, int64_t column) const {
  const float value = scores_.at(row, column);
  if (layout_->score_form == ScoreForm::sigmoid) return 1 / (1 + std::exp(-value));
  if (layout_->score_form == ScoreForm::softmax) return std::exp(value - log_sums_[row]);
  return objectness_ ? value * objectness_->at(row) : value;
}

std::vector<std::pair<Detection, int64_t>> BoxReader::candidates(float least) const {
  std::vector<std::pair<Detection, int64_t>> found;
  for (int64_t column = 0; column < layout_->scores.count; ++column) {
    if (column == layout_->background) continue;
    for (int64_t row = 0; row < rows_; ++row) {
      const float value = score(row, column);
      if (!(value > least)) continue;
      const float label = classes_ ? std::round(classes_->at(row)) : static_cast<float>(column);
      Detection candidate = box(row);
      if (!(label >= 0 && label < most_listed_classes) ||
          !std::isfinite(value + candidate.left + candidate.top + candidate.right + candidate.bottom))
        continue;
      candidate.score = value;
      candidate.label = static_cast<int64_t>(label);
      found.emplace_back(candidate, row);
    }
  }
  return found;
}

std::vector<Detection> BoxReader::detections(float least) const {
  std::vector<std::pair<Detection, int64_t>> found = candidates(least);
  std::ranges::stable_sort(found, std::greater(), [](const auto& candidate) { return candidate.first.score; });
  std::vector<Detection> kept;
  std::map<int64_t, std::vector<Detection>> by_class;
  for (const auto& [candidate, row] : found) {
    std::vector<Detection>& rivals = by_class[candidate.label];
    const auto suppresses = [&](const Detection& rival) { return overlap(candidate, rival) > nms_overlap; };
    if (rivals.size() == most_boxes_of_a_class || (!classes_ && std::ranges::any_of(rivals, suppresses))) continue;
    kept.push_back(rivals.emplace_back(candidate));
  }
  return kept;
}

double overlap(const Detection& box, const Detection& other, bool other_is_crowd) {
  const double width = static_cast<double>(std::min(box.right, other.right)) - std::max(box.left, other.left);
  const double height = static_cast<double>(std::min(box.bottom, other.bottom)) - std::max(box.top, other.top);
  if (!(width > 0 && height > 0)) return 0;
  const auto area = [](const Detection& of) {
    return (static_cast<double>(of.right) - of.left) * (static_cast<double>(of.bottom) - of.top);
  };
  return width * height / (area(box) + (other_is_crowd ? 0 : area(other) - width * height));
}

}  // namespace layerscope
