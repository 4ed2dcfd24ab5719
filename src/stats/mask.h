#pragma once

#include "tensor/tensor.h"

namespace layerscope {

// A mask's values lie at or below this: the mildest in use is -10,000, and scores are added to it.
inline constexpr double mask_ceiling = -9000;

// Whether the finite values at or below `mask_ceiling` are an additive mask, as in attention: at one or two levels,
// and far from all the other values.
bool holds_mask(const Tensor& reference);

}  // namespace layerscope
