#pragma once

#include "diagnose/rank/ranking.h"
#include "diagnose/trials/trials.h"

namespace layerscope::diagnosis {

// Tries each finding's remedies and words its advice. `sites` are all that have an error, and `total` is the outputs'.
void try_advice(const Subject& subject, const std::vector<const Site*>& sites, std::span<const Observation> samples,
                double total, Trials& trials, Ranking& ranking);

}  // namespace layerscope::diagnosis
