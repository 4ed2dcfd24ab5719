#pragma once

#include "diagnose/measure/workup.h"
#include "diagnose/trials/remedy.h"

namespace layerscope::diagnosis {

struct Explanation {
  Explanation(Finding finding) : finding(std::move(finding)) {}

  Finding finding;
  std::vector<Remedy> remedies;
  std::optional<Graph> edited;  // The region with the edit that the finding's proof names, if that is one of the graph.
};

// Gives an explanation if its kind of cause accounts for a site's own error.
using Hypothesis = std::function<std::optional<Explanation>(const Workup& workup)>;

// By the first hypothesis that holds.
Explanation explain(const Specimen& specimen);

}  // namespace layerscope::diagnosis
