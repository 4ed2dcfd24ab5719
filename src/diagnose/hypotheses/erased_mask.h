#pragma once

#include "diagnose/measure/workup.h"

namespace layerscope::diagnosis {

// A mask of -Inf that the target holds as values among the others.
std::optional<Finding> find_erased_mask(const Workup& workup);

}  // namespace layerscope::diagnosis
