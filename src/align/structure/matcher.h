#pragma once

#include <string>
#include <vector>

#include "align/structure/logical_graph.h"
#include "result/result.h"

namespace layerscope::structure {

// Which root values and operations of two graphs correspond.
struct Matching {
  std::vector<int> target_of;         // For each reference value; `none` unless it is a matched root.
  std::vector<PairedBy> paired_by;    // Likewise.
  std::vector<int> target_operation;  // For each reference operation, the one that does its work.
  std::vector<bool> absorbed;         // For each reference value: it lies inside one operation of the target.
};

// Walks the target from its inputs. Structure decides, so that a broken layer and all after it are still matched;
// constants, values and names only choose among equals, or find the way back after an unknown fusion.
Matching match_graphs(const LogicalGraph& reference, const LogicalGraph& target);

}  // namespace layerscope::structure
