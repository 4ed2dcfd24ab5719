#pragma once

#include <optional>
#include <vector>

#include "fix/sensitivity.h"
#include "result/finding.h"

namespace layerscope {

// An edit of one site, and the noise that the site would then cause.
struct Proposal {
  size_t site = 0;
  Edit edit;
  Noise noise;
};

struct ProposalRules {
  bool per_channel = true;  // Whether weights with one scale may get one for each channel.
  std::vector<Finding> findings;
};

// For each of `sites`, the best repair that costs nothing at run time, if it has any.
std::vector<Proposal> propose_free_repairs(const EditableModel& model, const Sensitivity& sensitivity,
                                           const std::vector<size_t>& sites, const ProposalRules& rules);

// The site at a wider precision. `seen` is the range of an activation's float values.
Edit raised(const EditableModel& model, const Edits& edits, size_t site, Precision precision, ValueRange seen);

// The rule that keeps the form of a site's weights: their width, their symmetry and their number of scales.
WeightRule rule_like(const Site& site, Scales model_scales);

// True if the finding is about this site or its layer.
bool concerns(const Finding& finding, const Site& site);

}  // namespace layerscope
