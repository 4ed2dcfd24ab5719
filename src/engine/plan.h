#pragma once

#include <map>
#include <string>
#include <vector>

#include "align/alignment.h"
#include "stats/pair_stats.h"
#include "tasks/class_counts.h"
#include "tasks/scorer.h"

namespace layerscope {

struct StagePlan {
  Alignment alignment;
  std::vector<StatsPlan> stats;  // One for each pair.
  LAYERSCOPE_FIELDS(alignment, stats);
};

// What a few samples settle, and what all shards of a run must share.
struct Plan {
  std::vector<StagePlan> stages;  // One for each target; without pairs if it has no values.
  int64_t sample_bytes = 0;       // Of one sample's tensors on all sides.
  TaskPlan outputs;
  LAYERSCOPE_FIELDS(stages, sample_bytes, outputs);
};

struct StageTotals {
  std::vector<PairStats> against_reference;  // One for each pair.
  std::vector<PairStats> against_previous;   // Likewise; empty for the first stage with values.
  LAYERSCOPE_FIELDS(against_reference, against_previous);
};

struct BadSample {
  int64_t index = 0;
  double noise = 0;  // The outputs' noise-to-signal ratio.
  LAYERSCOPE_FIELDS(index, noise);
};

// All that is kept of any number of samples.
struct Totals {
  int64_t samples = 0;
  std::vector<StageTotals> stages;
  std::map<std::string, ClassCounts> classes;  // By output, for the last stage.
  std::vector<BadSample> worst;                // The few worst, worst first.
  std::vector<TaskTally> tasks;                // For the last stage.
  OutputScore unpadded;                        // Likewise, where the inputs mark padding.
  int64_t padded_samples = 0;
  LAYERSCOPE_FIELDS(samples, stages, classes, worst, tasks, unpadded, padded_samples);

  // Takes in the totals of other samples under the same plan.
  void merge(const Totals& other);
};

}  // namespace layerscope
