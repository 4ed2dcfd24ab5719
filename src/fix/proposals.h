#pragma once

#include <optional>
#include <vector>

#include "fix/rules.h"
#include "fix/sensitivity.h"

namespace layerscope {

// An edit of one site, and the noise that the site would then cause.
struct Proposal {
  size_t site = 0;
  Edit edit;
  Noise noise;
  Noise noise_now;  // Measured in the same way, for a free repair.
};

// For each of `sites`, the best repair that costs nothing at run time, if it has any.
std::vector<Proposal> propose_free_repairs(const Sensitivity& sensitivity, const std::vector<size_t>& sites,
                                           const RepairRules& rules);

// For each site, the precisions that it may be raised to, narrowest first.
std::vector<std::vector<Precision>> wider_precisions(const EditableModel& model, const RepairRules& rules);
// The site at one of those. `seen` is the range of an activation's float values.
Edit raised(const EditableModel& model, size_t site, Precision precision, ValueRange seen, const RepairRules& rules);

// True if the finding is about this site or its layer.
bool concerns(const Finding& finding, const Site& site);

}  // namespace layerscope
