#pragma once

#include <optional>
#include <string>

#include "formats/encodings/encodings_file.h"
#include "model/network.h"

namespace layerscope {

// The reference with exactly the roundings that the file lists, and notes on what did not fit. Empty if the file leaves
// most weights open, as overrides do, which a converter completes by calibrating.
std::optional<Network> encoded_network(const Graph& reference, const EncodingsFile& file, const std::string& origin);

}  // namespace layerscope
