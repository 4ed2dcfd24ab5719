#pragma once

// Errors that quantization cannot explain.

#include "diagnose/measure/workup.h"

namespace layerscope::diagnosis {

// The codes are made with one encoding and read with another, or lie on a coarser grid than they declare.
std::optional<Finding> find_wrong_encoding(const Workup& workup);
// A slip in the inputs, or a simple change of the values such as a gain, leaves only rounding.
std::optional<Finding> find_pattern(const Workup& workup);
// The values are wrong beyond doubt, or come from wrong weights, though no edit reproduces them.
std::optional<Finding> find_mismatch(const Workup& workup);

}  // namespace layerscope::diagnosis
