#pragma once

#include "diagnose/measure/patterns.h"
#include "diagnose/measure/workup.h"

namespace layerscope::diagnosis {

// For an error that quantization cannot explain, and the change of the values that fits it, if any.
Finding explain_mismatch(const Workup& workup, const std::optional<Match>& match);

}  // namespace layerscope::diagnosis
