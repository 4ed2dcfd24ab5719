#pragma once

// Errors that quantization cannot explain.

#include "diagnose/measure/workup.h"

namespace layerscope::diagnosis {

// The codes are made with one encoding and read with another, or lie on a coarser grid than they declare.
std::optional<Finding> find_wrong_encoding(const Workup& workup);
// The values are others than the expected ones: by a pattern, by a slip in the inputs, or beyond doubt.
std::optional<Finding> find_mismatch(const Workup& workup);

}  // namespace layerscope::diagnosis
