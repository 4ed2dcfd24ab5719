#pragma once

#include "hardware/partition.h"

namespace layerscope {

// The model with each quantized layer's BatchNorm, Mul and Add folded into the weights and bias before them. The node
// that remains keeps its own name, and takes the last folded node's output.
Graph fold_into_weights(const ModelView& model, const Partition& parts);

}  // namespace layerscope
