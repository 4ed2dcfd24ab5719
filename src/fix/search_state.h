#pragma once

#include <map>
#include <vector>

#include "fix/proposals.h"

namespace layerscope {

// A version of the model that the search has measured.
struct SearchState {
  struct FreeRepair {
    Edit edit;
    Noise noise;
    double gain_db = 0;
  };

  Edits edits;
  Accuracy accuracy;
  std::vector<Noise> noise;                   // What each site causes alone. Empty until the sites are ranked.
  std::map<size_t, double> gains;             // In dB.
  std::map<size_t, FreeRepair> free_repairs;  // What a site falls back to if its wider precision is not needed.
};

// Edits that are made together or not at all.
using Move = std::vector<Proposal>;

}  // namespace layerscope
