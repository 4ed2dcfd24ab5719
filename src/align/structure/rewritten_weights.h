#pragma once

// Takes the reference's weights through what a converter did to their layer, so that only rounding is left to compare.

#include "align/alignment.h"
#include "model/operators.h"

namespace layerscope::structure {

// How the target holds a layer's input and its result, compared with the reference.
struct LayerRescalings {
  std::optional<Rescaling> input;
  std::optional<Rescaling> output;
  bool smoothed = false;             // The target scales the input in a step of its own...
  std::optional<Encoding> encoding;  // ...and rounds it so.
};
// False if that cannot be said for this weight, which is then not comparable.
bool apply_rescalings(WeightPair& pair, const Node& node, const LayerRescalings& rescalings);

// Converters restate a BatchNorm with other statistics, such as a mean of 0 and a variance of 1. `pairs` are its four.
void apply_restated_statistics(std::vector<WeightPair>& pairs, const Node& ours, const Node& theirs);

}  // namespace layerscope::structure
