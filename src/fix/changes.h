#pragma once

#include <vector>

#include "fix/search.h"

namespace layerscope {

// The search's edits in words, the largest gain first.
std::vector<Change> describe_changes(const EditableModel& model, const Search& search, const CostModel& costs);

// A layer's weights and its result count as one.
int64_t count_changed_layers(const EditableModel& model, const Edits& edits);

}  // namespace layerscope
