#pragma once

#include "diagnose/specimen.h"

namespace layerscope::diagnosis {

// The outputs' error, as a share of their energy, when the float model runs with only this site's own error added.
double measure_impact(const Specimen& specimen);

}  // namespace layerscope::diagnosis
