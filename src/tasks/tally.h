#pragma once

#include <vector>

#include "result/task.h"

namespace layerscope {

// Samples are dealt into this many groups. Leaving out one group at a time shows how far a metric can be trusted.
inline constexpr size_t sample_groups = 24;
inline constexpr size_t changed_samples_kept = 6;

// One detection, and what it met. Bit i stands for the overlap threshold 0.5 + 0.05 i.
struct ScoredBox {
  float score = 0;
  int64_t picture = 0;  // Breaks ties between scores, as COCO's image id does.
  int32_t label = 0;
  uint16_t hits = 0;
  uint16_t ignored = 0;  // It lies on a crowd.
  uint8_t group = 0;
  LAYERSCOPE_FIELDS(score, picture, label, hits, ignored, group);
};

// By class, then from the highest score down.
void sort_for_precision(std::vector<ScoredBox>& boxes);

// All that a task keeps of any number of samples. Only the boxes grow with them.
struct TaskTally {
  int64_t samples = 0;
  std::vector<std::vector<double>> groups;  // Each group's sums, which the task's metric defines.
  std::vector<ScoredBox> reference_boxes;
  std::vector<ScoredBox> target_boxes;
  std::vector<ChangedSample> changed;
  LAYERSCOPE_FIELDS(samples, groups, reference_boxes, target_boxes, changed);

  void merge(const TaskTally& other);
  // Over the groups other than `left_out`. At least `count` long.
  std::vector<double> sums(size_t count, size_t left_out = sample_groups) const;
};

}  // namespace layerscope
