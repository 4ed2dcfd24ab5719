#pragma once

#include "diagnose/rank/suspects.h"

namespace layerscope::diagnosis {

// For the part `error` of the outputs' error that no listed finding makes. `rest` are the suspects left, most harmful
// first.
Finding explain_accumulation(const Subject& subject, const std::vector<const Suspect*>& rest, double error,
                             bool follows_others);
// Turns that into a finding about the `clipping` sites, once new ranges for them have proved to help most.
void blame_spread_clipping(Finding& finding, const std::vector<const Site*>& clipping);

}  // namespace layerscope::diagnosis
