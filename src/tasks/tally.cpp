#include "tasks/tally.h"

#include <algorithm>

namespace layerscope {
namespace {

void add_sums(std::vector<double>& into, const std::vector<double>& more) {
  into.resize(std::max(into.size(), more.size()));
  for (size_t i = 0; i < more.size(); ++i) into[i] += more[i];
}

}  // namespace

void sort_for_precision(std::vector<ScoredBox>& boxes) {
  std::ranges::stable_sort(boxes, {},
                           [](const ScoredBox& box) { return std::tuple(box.label, -box.score, box.picture); });
}

void TaskTally::merge(const TaskTally& other) {
  samples += other.samples;
  groups.resize(std::max(groups.size(), other.groups.size()));
  for (size_t group = 0; group < other.groups.size(); ++group) add_sums(groups[group], other.groups[group]);
  reference_boxes.insert(reference_boxes.end(), other.reference_boxes.begin(), other.reference_boxes.end());
  target_boxes.insert(target_boxes.end(), other.target_boxes.begin(), other.target_boxes.end());
  changed.insert(changed.end(), other.changed.begin(), other.changed.end());
  std::ranges::sort(changed, {}, [](const ChangedSample& sample) { return std::pair(-sample.change, sample.index); });
  changed.resize(std::min(changed.size(), changed_samples_kept));
}

std::vector<double> TaskTally::sums(size_t count, size_t left_out) const {
  std::vector<double> total(count);
  for (size_t group = 0; group < groups.size(); ++group) {
    if (group != left_out) add_sums(total, groups[group]);
  }
  return total;
}

}  // namespace layerscope
