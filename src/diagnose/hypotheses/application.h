#pragma once

// The model is right, and the program around it is not. No layer is to blame.

#include "diagnose/hypotheses/hypotheses.h"

namespace layerscope::diagnosis {

// Only the first item of a batch is computed.
std::optional<Explanation> find_partial_batch(const Workup& workup);
// An output holds the values of another.
std::optional<Explanation> find_swapped_outputs(const Workup& workup);
// The target's samples are the reference's, in another order.
std::optional<Explanation> find_sample_order(const Workup& workup);
// Dumps that bear an output's name, and were paired with another tensor by their values.
std::vector<Finding> check_output_names(const Subject& subject);

}  // namespace layerscope::diagnosis
