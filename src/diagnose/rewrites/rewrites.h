#pragma once

// Healthy converters rewrite the model. These recognise that, so that tensors and weights are compared through it.

#include "align/alignment.h"

namespace layerscope {

// Gives a `Pair::rescaling` to each tensor that the target scales or shifts, where the layers that read it undo that.
// `target` is null for one without a graph.
void find_rescalings(const Graph& reference, const ValueInfos& values, const Graph* target, const Probe& probe,
                     Alignment& alignment);

// Sets each `WeightPair::relation`. A weight is judged beside the others: what was done to many of them is a method.
void relate_weights(const Graph& reference, std::vector<WeightPair>& weights);

// For the result, one entry for each kind.
std::vector<Rewrite> list_rewrites(const Graph& reference, const std::string& stage, const Alignment& alignment,
                                   const std::vector<WeightPair>& weights);

}  // namespace layerscope
