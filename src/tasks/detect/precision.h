#pragma once

// Average precision as COCO defines it: at ten overlaps from 0.5 to 0.95, on 101 levels of recall.

#include <span>
#include <vector>

#include "tasks/detect/layout.h"
#include "tasks/labels.h"
#include "tasks/tally.h"

namespace layerscope {

inline constexpr int overlap_thresholds = 10;

struct Wanted {
  Detection box;
  bool crowd = false;
};

// A sample's labelled boxes, in the pixels of an input of that size and with the model's class numbers.
std::vector<Wanted> wanted_boxes(const Truth& truth, const Labels& labels, const DetectorLayout& layout, int64_t height,
                                 int64_t width);

// `found` comes highest score first.
std::vector<ScoredBox> match_boxes(const std::vector<Detection>& found, const std::vector<Wanted>& wanted);

// Of one class at one threshold, from 0 to 1. The boxes are sorted for precision.
double average_precision(std::span<const ScoredBox> boxes, double wanted, int threshold, size_t left_out_group);

}  // namespace layerscope
