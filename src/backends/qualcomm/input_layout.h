#pragma once

#include <string>
#include <vector>

#include "backends/qualcomm/network.h"
#include "base/notes.h"
#include "model/graph.h"

namespace layerscope::qualcomm {

// One input of the converted graph, and the reference's input that it stands for.
struct InputLink {
  std::string reference;
  NetTensor device;  // With `to_source` set. Its shape is known, but may have open sizes.
};

// Pairs the inputs and settles their layouts, in the network's order. Without a description of the network's inputs,
// the converters' defaults are assumed. What had to be guessed goes into `notes`.
std::vector<InputLink> link_inputs(const Graph& reference, const Network& network, Notes& notes);

// The reference's input as the device takes it: float32, in its own order of axes.
Tensor to_device_layout(const InputLink& link, const Tensor& input);

// For reading samples without a reference: a model with only the network's inputs, as they are or channel-first.
Graph inputs_of(const Network& network, bool channel_first);

}  // namespace layerscope::qualcomm
