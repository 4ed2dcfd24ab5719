#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "fix/proposals.h"
#include "result/repair.h"

namespace layerscope {

// A version of the model that the search has measured.
struct SearchState {
  int64_t id = 0;
  std::shared_ptr<const EditableModel> model;  // With the repairs that cost little or nothing settled.
  std::vector<Change> repairs;                 // Those, in words.
  Edits raised;                                // These can still be taken back.
  Change raising;                              // What all of them together gained.
  Accuracy accuracy;                           // On the search samples.
  std::optional<Accuracy> held_out;            // Measured only when it is needed.
  // What each site causes alone, now and before it was raised. Empty until the sites are ranked.
  std::vector<Noise> noise;
  std::vector<Noise> unraised_noise;
};

// Edits that are made together or not at all.
using Move = std::vector<Proposal>;

}  // namespace layerscope
