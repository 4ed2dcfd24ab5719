#pragma once

// What is worth trying, cheapest on the device first.

#include "diagnose/measure/workup.h"
#include "diagnose/trials/remedy.h"

namespace layerscope::diagnosis {

std::vector<Remedy> remedies_for(const Workup& workup, const Finding& finding);

// For an error that is spread over `sites`. Each is empty where it has nothing to change.
struct SpreadRemedies {
  std::optional<Remedy> new_ranges;
  std::vector<Remedy> others;
};
SpreadRemedies remedies_for_spread(const Subject& subject, const std::vector<const Site*>& sites,
                                   std::span<const Observation> samples);

}  // namespace layerscope::diagnosis
