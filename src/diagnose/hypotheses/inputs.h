#pragma once

// Findings about what the target was fed.

#include "diagnose/measure/patterns.h"
#include "diagnose/measure/workup.h"

namespace layerscope::diagnosis {

// For an input whose values use a small part of their encoding's range, or lie far outside it.
std::optional<Finding> find_wrong_calibration(const Specimen& specimen, const Rounding& rounding);
// A slip in preprocessing that explains an input, or a region that reads one, better than `match` explains it.
std::optional<Finding> find_input_slip(const Workup& workup, const std::optional<Match>& match);

}  // namespace layerscope::diagnosis
