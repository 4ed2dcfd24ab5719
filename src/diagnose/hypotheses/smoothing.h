#pragma once

#include "diagnose/hypotheses/hypotheses.h"

namespace layerscope::diagnosis {

// The error comes from the rounding of a layer's smoothed input, a tensor that the reference does not have.
std::optional<Explanation> find_smoothed_input(const Workup& workup);

}  // namespace layerscope::diagnosis
