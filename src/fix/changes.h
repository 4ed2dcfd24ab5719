#pragma once

#include <span>
#include <vector>

#include "fix/cost.h"
#include "fix/search_state.h"

namespace layerscope {

// A change of some sites, without its gain and cost.
Change change_of(const EditableModel& model, std::string kind, const std::vector<size_t>& sites,
                 std::string description);
// The same for an edit of one site of `model`.
Change change_of(const EditableModel& model, size_t site, const Edit& edit);

void add_gain(Change& sum, const Change& gained);

// Changes that were measured together share their gain by these weights.
void share_gain(const Change& together, const std::vector<double>& weights, std::span<Change> changes);

// All that the search did, in that order.
std::vector<Change> list_changes(const SearchState& state, const CostModel& costs);

// A layer's weights and its result count as one.
int64_t count_changed_layers(const EditableModel& model, const Edits& edits);

}  // namespace layerscope
