#pragma once

#include "base/notes.h"
#include "diagnose/measure/budget.h"
#include "diagnose/survey.h"
#include "diagnose/trials/remedy.h"

namespace layerscope::diagnosis {

struct RankedFinding {
  Finding finding;
  double harm = 0;  // The outputs' error from this alone.
  std::vector<Remedy> remedies;
  std::optional<double> metric_part;  // From 0 to 1: its part in what the task's metric lost.
};

struct Ranking {
  std::vector<RankedFinding> findings;
  std::map<std::string, double> impacts;  // By tensor, where measured.
  size_t impact_samples = 0;
  std::map<std::string, Graph> edited;  // By tensor: the regions that reproduce the target.
  std::vector<std::string> undone;      // Tensors whose difference the outputs do not show.
  Notes notes;
};

// Measures the impact of the likeliest sites, explains those that matter, and sets consequences apart from causes.
Ranking rank_errors(const Subject& subject, const Survey& survey, const Budget& budget);

// True unless the cause is one that honest quantization has.
bool is_fault(const Finding& finding);

}  // namespace layerscope::diagnosis
