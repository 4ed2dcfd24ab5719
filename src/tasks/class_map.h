#pragma once

#include "tasks/task.h"

namespace layerscope {

// The class of each cell of a segmentation, or -1 where its scores hold NaN. A batch lies one map below the other.
struct ClassMap {
  std::vector<int64_t> classes;
  int64_t height = 0;
  int64_t width = 0;
  std::optional<int64_t> count;  // Unknown where the output holds class numbers.
  bool is_binary = false;        // One score parts the ground from the object.
};

// From scores along `task.class_axis`, from one score for each cell where that is -1, or from class numbers.
ClassMap class_map(const Tensor& output, const Task& task);

}  // namespace layerscope
