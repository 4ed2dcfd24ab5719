#pragma once

#include "diagnose/measure/patterns.h"
#include "diagnose/measure/workup.h"

namespace layerscope::diagnosis {

// For an error that quantization cannot explain, and the change of the values that fits it, if any.
Finding explain_mismatch(const Workup& workup, const std::optional<Match>& match);

// A sentence on what the target computes in this region and the reference does not. May be empty.
std::string extra_steps_remark(const Specimen& specimen);

}  // namespace layerscope::diagnosis
