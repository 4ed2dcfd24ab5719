#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/engine.h"

namespace layerscope {

using FiguresByName = std::map<std::string, Figures>;

// Fills in `inputs`, `outputs`, `tensors` and `coverage`: a row for every tensor of the file, whatever became of it.
// `result.samples` must be set.
void add_tensor_rows(const Job& job, const ValueInfos& values, const Alignment& alignment, const FiguresByName& figures,
                     Result& result);
void set_share(Coverage& coverage);

std::vector<TensorRow> weight_rows(const Graph& reference, const std::vector<WeightPair>& weights);

// `previous` is null for the first stage.
Stage summarize_stage(const TargetInfo& target, const Graph& reference, const Scorer& scorer,
                      const FiguresByName& figures, const FiguresByName* previous);

}  // namespace layerscope
