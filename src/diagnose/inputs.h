#pragma once

#include "diagnose/rounding.h"

// Findings about what the target was fed.
namespace layerscope::diagnosis {

// For an input whose values use a small part of their encoding's range, or lie far outside it.
std::optional<Finding> find_wrong_calibration(const Specimen& specimen, const Rounding& rounding);

// A slip in preprocessing that explains the target's values: those of an input, or of a region that reads one.
struct Slip {
  Finding finding;
  double residual = 0;  // The energy that it leaves unexplained.
};
// Tries the common slips, such as BGR for RGB.
std::optional<Slip> find_common_slip(const Specimen& specimen);
// Fits any other normalisation: a gain and an offset for each colour channel.
std::optional<Slip> find_other_normalisation(const Specimen& specimen);

// For an input that differs in a way that no slip explains.
Finding explain_other_input(const Specimen& specimen, double own);

}  // namespace layerscope::diagnosis
