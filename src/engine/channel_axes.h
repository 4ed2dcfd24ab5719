#pragma once

#include <map>
#include <string>

#include "model/graph.h"

namespace layerscope {

// Which axis of each tensor holds its channels, as the operators around it tell. Vectors and scalars have none.
std::map<std::string, int64_t> channel_axes(const Graph& graph, const ValueInfos& values);

}  // namespace layerscope
