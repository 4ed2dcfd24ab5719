#pragma once

#include <string>
#include <utility>
#include <vector>

#include "model/graph.h"

namespace layerscope {

// Equal, but for open sizes.
bool shapes_agree(const Shape& a, const Shape& b);

// The inputs, or the outputs, of two graphs that correspond: by name, else by shape, size and kind, else by order.
std::vector<std::pair<std::string, std::string>> match_ports(const std::vector<ValueInfo>& reference,
                                                             const std::vector<ValueInfo>& target);

}  // namespace layerscope
