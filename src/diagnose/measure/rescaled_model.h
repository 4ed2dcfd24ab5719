#pragma once

#include "align/alignment.h"

namespace layerscope::diagnosis {

// The reference, with steps that rescale each tensor as the target does and then undo that for its readers. So its
// tensors are directly comparable with the target's, and their ranges are those that the user's tool shows.
struct RescaledModel {
  RescaledModel(Graph reference, ValueInfos types, const Alignment& alignment);
  Graph graph;
  ValueInfos values;
};

}  // namespace layerscope::diagnosis
