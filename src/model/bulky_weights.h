#pragma once

#include <cstddef>

#include "model/operators.h"
#include "model/topology.h"

// Decoding all of a large model's weights would take as much memory as the float model does. So its bulky weights stay
// as they are stored, and whoever needs one decodes it for the moment.
namespace layerscope {

// Of weights as float32. Up to here, a copy of them all is worth the time that it saves.
inline constexpr size_t large_model_bytes = size_t{256} << 20;

// True for a DequantizeLinear or a Cast that makes a large float32 tensor of constants.
bool decodes_bulky_weight(const Node& node, const Constants& constants);
// The result of such a node, or the weights of one that holds them packed.
Tensor decode_weight(const Node& node, const Constants& constants);
// The same for later. It holds on to the stored tensors.
std::function<Tensor()> weight_decoder(const Node& node, const Constants& constants);

// The tensors that are best left to such nodes: none, unless the model is large.
NameSet weights_left_encoded(const Graph& graph, const Topology& topology);

}  // namespace layerscope
