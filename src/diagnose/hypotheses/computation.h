#pragma once

// The target computes something else: the search over the variants of a region's nodes.

#include "diagnose/hypotheses/hypotheses.h"

namespace layerscope::diagnosis {

// Another attribute, operator or border.
std::optional<Explanation> find_other_computation(const Workup& workup);
// Another value of one number, such as an epsilon, a slope or what padding holds.
std::optional<Explanation> find_other_number(const Workup& workup);
// A function of each element that is read from a table, or made of straight pieces.
std::optional<Explanation> find_table(const Workup& workup);

}  // namespace layerscope::diagnosis
