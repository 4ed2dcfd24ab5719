#include "tasks/infer/categories.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "tasks/detect/precision.h"
#include "tasks/picture.h"

namespace layerscope {
namespace {

using CategoryIds = std::vector<int64_t>;

// Beyond this, a category's id is no class number.
constexpr int64_t largest_class_id = 10000;

// The ways in which the classes could be numbered, likeliest first.
std::vector<CategoryIds> numberings(const DetectorLayout& layout, const std::vector<std::string>& names,
                                    const std::vector<Category>& categories) {
  CategoryIds by_name;
  for (const std::string& name : names) {
    const auto found =
        std::ranges::find(categories, to_lower(name), [](const Category& one) { return to_lower(one.name); });
    by_name.push_back(found == categories.end() ? -1 : found->id);
  }
  CategoryIds in_order;
  for (const Category& category : categories) in_order.push_back(category.id);
  CategoryIds after_ground = in_order;
  after_ground.insert(after_ground.begin(), -1);
  // COCO's own ids have gaps, which some models keep, and some keep counting from 0.
  const auto by_id = [&](int64_t first_id) {
    CategoryIds ids(in_order.front() >= first_id && in_order.back() < largest_class_id ? in_order.back() + 1 - first_id
                                                                                       : 0);
    std::iota(ids.begin(), ids.end(), first_id);
    return ids;
  };
  std::vector<CategoryIds> ways;
  if (std::ranges::all_of(in_order, [&](int64_t id) { return std::ranges::count(by_name, id) == 1; }))
    ways.push_back(by_name);
  for (const CategoryIds& ids : {in_order, after_ground, by_id(0), by_id(1)}) {
    // The last class may be the ground, or unused.
    const int64_t spare = layout.scores.count - std::ssize(ids);
    if (!ids.empty() && (layout.classes || spare == 0 || spare == 1)) ways.push_back(ids);
  }
  return ways;
}

// The hits of the confident boxes over all thresholds, which rewards exact boxes.
int count_hits(const TaskEvidence& evidence, const Task& task, const DetectorLayout& layout) {
  int hits = 0;
  for (size_t index = 0; index < evidence.samples.size(); ++index) {
    const TensorMap& sample = evidence.samples[index];
    const PictureShape input =
        picture_shape(sample.at(task.input).shape()).value_or(PictureShape{layout.height, layout.width});
    const Labels& labels = evidence.request.labels;
    const std::vector<Wanted> wanted =
        wanted_boxes(labels.samples.at(index), labels, layout, input.height, input.width);
    for (const ScoredBox& box :
         match_boxes(BoxReader(layout, sample, input.height, input.width).detections(confident_score), wanted))
      hits += std::popcount(box.hits);
  }
  return hits;
}

}  // namespace

void fit_to_labels(const TaskEvidence& evidence, Task& task, Notes& notes) {
  const Labels& labels = evidence.request.labels;
  std::optional<DetectorLayout> best;
  int most_hits = 0;
  DetectorLayout layout = *task.detector;
  for (const CategoryIds& ids : numberings(layout, task.class_names, labels.categories)) {
    layout.categories = ids;
    for (const BoxForm form :
         {task.detector->form, task.detector->form == BoxForm::xyxy ? BoxForm::yxyx : BoxForm::xywh}) {
      layout.form = form;
      const int hits = count_hits(evidence, task, layout);
      if (!best || hits > most_hits) std::tie(best, most_hits) = std::pair(layout, hits);
    }
  }
  if (!best) {
    fail(
        "{}: has {} categories, with ids from {} to {}, but '{}' has scores for {} classes. List all of the model's "
        "classes as categories, in its order",
        labels.origin, labels.categories.size(), labels.categories.front().id, labels.categories.back().id,
        layout.scores.output, layout.scores.count);
  }
  if (most_hits == 0) {
    notes.gap(
        "The float model finds none of the boxes that {} gives for the first {}. Check the labels, and the "
        "preprocessing: --scale, --mean, --channel-order, --letterbox.",
        labels.origin, count_of(evidence.samples.size(), "sample"));
  }
  task.detector = best;
  task.labelled = true;
  task.class_names.resize(best->categories.size());
  for (size_t label = 0; label < best->categories.size(); ++label) {
    const auto category = std::ranges::find(labels.categories, best->categories[label], &Category::id);
    if (category != labels.categories.end()) task.class_names[label] = category->name;
    if (task.class_names[label].empty()) task.class_names[label] = std::to_string(label);
  }
}

}  // namespace layerscope
