#pragma once

#include "align/alignment.h"
#include "result/result.h"

namespace layerscope {

// The reference as the report draws it.
ModelGraph describe_graph(const Graph& reference, const ValueInfos& values);

// For each paired tensor of the target, the reference's nodes that it ends.
std::map<std::string, Region> paired_regions(const Graph& reference, const Alignment& alignment);

}  // namespace layerscope
