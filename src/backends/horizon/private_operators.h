#pragma once

#include "model/graph.h"

namespace layerscope::horizon {

inline constexpr const char* private_domain = "horizon";

// Rewrites the private operators of hb_mapper's float and calibrated models in ONNX's own. Fails on any other.
void standardize_operators(Graph& graph);

}  // namespace layerscope::horizon
