#pragma once

#include "diagnose/measure/budget.h"
#include "diagnose/measure/own_error.h"
#include "diagnose/measure/replay.h"

namespace layerscope::diagnosis {

// What replaying showed at one site.
struct SiteSurvey {
  OwnSums sums;
  size_t samples = 0;
  size_t worst_position = 0;  // Of the sample with the largest inherent error.
  double worst_error = 0;
  std::optional<Finding> finding;  // For what needs no weighing: NaN, an invalid index, extra rows.
};

struct Survey {
  std::vector<size_t> positions;         // The samples that it rests on, in `Case::samples`.
  std::vector<SiteSurvey> sites;         // Beside `Subject::sites`.
  std::vector<Observation> outputs;      // For each sample, with the model's outputs alone.
  std::map<size_t, Observation> kept;    // By position: those that a closer look is likely to need, whole.
  std::shared_ptr<const Replay> replay;  // Null if nothing differs.
};

// Measures every site's own error, one sample at a time.
Survey survey(const Subject& subject, const Budget& budget);

}  // namespace layerscope::diagnosis
