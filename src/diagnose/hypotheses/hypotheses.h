#pragma once

#include "diagnose/measure/workup.h"

namespace layerscope::diagnosis {

// Gives a finding if its kind of cause accounts for a site's own error.
using Hypothesis = std::optional<Finding> (*)(const Workup& workup);

// The first hypothesis that holds.
Finding explain(const Specimen& specimen);

}  // namespace layerscope::diagnosis
