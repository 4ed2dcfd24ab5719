#pragma once

#include "model/graph.h"

namespace layerscope {

// The exact form spells a float16 node out as a float32 one between Casts. This puts back each that still stands so.
Graph with_half_nodes(const Graph& graph);

}  // namespace layerscope
