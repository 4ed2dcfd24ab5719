#pragma once

#include "base/notes.h"
#include "diagnose/measure/budget.h"
#include "diagnose/survey.h"

namespace layerscope::diagnosis {

// A site with an own error. Errors at the outputs are shares of their energy.
struct Suspect {
  const Site* site = nullptr;
  const SiteSurvey* survey = nullptr;
  std::optional<double> impact;  // Measured.
  double impact_values = 0;      // How many output values that rests on, in effect.
  double estimate = 0;           // The impact to expect, given also what is typical for an own error of this size.
  double slice_harm = 0;         // The error of a slice that reaches an output and suffers far more than the whole.

  bool harms_with_others = false;  // The estimate is what removing its error saves, which is more than its impact.
  // Its part in the stand-in for the task's metric. Only where that is not the outputs' error itself.
  std::optional<double> task_part;
  bool spoils_task = false;  // That part is large and the target shows it, whatever the SQNR says.

  double harm() const { return std::max(estimate, slice_harm); }
};

struct Weighing {
  std::vector<Suspect> suspects;  // Most harmful first.
  std::vector<Observation> samples;
  std::optional<double> total;       // The target's error on those samples, if it has all the outputs.
  std::optional<double> task_total;  // The same by the task's stand-in, where it has one of its own.
  Notes notes;
};

// Finds the sites with an own error, and measures the impact of the likeliest on the most telling samples.
Weighing weigh_suspects(const Subject& subject, const Survey& survey, const Budget& budget);

}  // namespace layerscope::diagnosis
