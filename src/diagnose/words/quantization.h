#pragma once

// Findings for errors that quantization itself predicts.

#include "diagnose/measure/workup.h"

namespace layerscope::diagnosis {

Finding explain_clipping(const Specimen& specimen, const Rounding& rounding);
Finding explain_resolution(const Specimen& specimen, const Rounding& rounding, const ErrorSplit& split);
Finding explain_weights(const Specimen& specimen, const ErrorSplit& split, const std::vector<WeightCheck>& weights,
                        const std::optional<WeightGuess>& guess);
// For an error that roundings out of sight may or may not explain.
Finding explain_unseen(const Workup& workup);

}  // namespace layerscope::diagnosis
