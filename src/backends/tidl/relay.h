#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/tidl/source_node.h"

namespace layerscope::tidl {

// The operators of TVM's partitioned Relay text, in the order in which `@main` runs them. The TIDL functions are
// numbered in the order of their names. Calls that came from one ONNX node (their span) become one node of that name.
std::vector<SourceNode> parse_relay(std::string_view text, const std::string& origin);

}  // namespace layerscope::tidl
