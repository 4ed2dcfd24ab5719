#pragma once

// The target computes the right thing with the wrong numbers.

#include "diagnose/hypotheses/hypotheses.h"

namespace layerscope::diagnosis {

// It rounds down, up or towards zero.
std::optional<Explanation> find_rounding_mode(const Workup& workup);
// Unsigned codes are read as signed, or the reverse.
std::optional<Explanation> find_wrong_signedness(const Workup& workup);
// The codes of a weight or an input are read without their zero point, or with one channel's scale.
std::optional<Explanation> find_misread_codes(const Workup& workup);

}  // namespace layerscope::diagnosis
