#pragma once

// Findings that have one cause become one, and those that only follow from another are filed under it.

#include "diagnose/rank/ranking.h"

namespace layerscope::diagnosis {

// A converter that gets an operator wrong does so wherever it occurs, and one mask spoils every layer that adds it.
void join_repeats(Ranking& ranking);
// What was found inside a node's bodies takes the place of a finding that could only blame the whole node.
void join_bodies(const Subject& subject, std::vector<Finding>& findings);

// With wrong inputs, later layers work outside the ranges that they were calibrated for: advice on them would mislead.
void defer_to_inputs(const Subject& subject, Ranking& ranking);
// Files each tensor that clips only because of an earlier error under the most harmful finding before it.
void attach_consequences(const Subject& subject, const Survey& survey, Ranking& ranking);

}  // namespace layerscope::diagnosis
