#pragma once

#include "diagnose/measure/subject.h"

namespace layerscope::diagnosis {

// Judges indices, sizes and booleans in one sample. A tie that was settled differently is no fault.
std::optional<Finding> check_discrete(const Subject& subject, const Site& site, const Observation& seen,
                                      const Tensor& replay);

}  // namespace layerscope::diagnosis
