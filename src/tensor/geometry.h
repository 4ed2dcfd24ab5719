#pragma once

#include <cstdint>

#include "base/fields.h"

namespace layerscope {

// What decides how well a convolution or a matrix product fills an array of multipliers.
struct Geometry {
  int64_t channels = 1;     // Of the output.
  int64_t depth = 1;        // MACs for each output value.
  int64_t stride_area = 1;  // The product of its strides.
  bool depthwise = false;
  LAYERSCOPE_FIELDS(channels, depth, stride_area, depthwise);
};

}  // namespace layerscope
