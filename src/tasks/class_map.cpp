#include "tasks/class_map.h"

#include <cmath>

#include "tasks/class_counts.h"
#include "tensor/convert.h"

namespace layerscope {

ClassMap class_map(const Tensor& output, const Task& task) {
  Shape cells = output.shape();
  ClassMap map;
  if (!is_float(output.dtype())) {
    map.classes = to_int64s(output);
  } else if (task.class_axis >= 0) {
    map = {.classes = top_classes_along(output, task.class_axis), .count = cells[task.class_axis]};
    cells.erase(cells.begin() + task.class_axis);
  } else {
    map = {.count = 2, .is_binary = true};
    for (const double score : to_doubles(output))
      map.classes.push_back(std::isnan(score) ? -1 : (score > (task.probabilities ? 0.5 : 0) ? 1 : 0));
  }
  map.width = without_ones(cells).empty() ? 1 : std::max<int64_t>(without_ones(cells).back(), 1);
  map.height = std::ssize(map.classes) / map.width;
  return map;
}

}  // namespace layerscope
