#pragma once

#include "diagnose/measure/workup.h"

// Values that do not fit their type.
namespace layerscope::diagnosis {

// If NaN or Inf begins at this site in this sample.
std::optional<Finding> find_non_finite(const Subject& subject, const Site& site, const Observation& seen,
                                       const Triple& triple);
std::optional<Finding> find_bias_overflow(const Workup& workup);

std::optional<Finding> find_wraparound(const Workup& workup);
// In a float16 target: a value inside the region, where no dump shows it, or one that saturated.
std::optional<Finding> find_float16_overflow(const Workup& workup);
// From the float model alone: the first tensor that float16 could not hold.
std::optional<Finding> foresee_float16_overflow(const Subject& subject);

}  // namespace layerscope::diagnosis
