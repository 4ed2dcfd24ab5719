#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/notes.h"
#include "engine/engine.h"
#include "engine/plan.h"
#include "runtime/session.h"

namespace layerscope {

// One sample as each side is fed it: the reference first, then each stage. They differ only in recurrent state.
using SampleSides = std::vector<Sample>;

// How far a conclusion goes. For one shard, neither diagnosis nor timing runs.
enum class Depth { figures, whole };

// The three phases of one job, which must outlive this.
class Comparison {
 public:
  explicit Comparison(const Job& job);

  // How many samples the job covers: 0 if no target has values.
  size_t sample_count() const { return sample_count_; }

  // Pairs the tensors and fixes the histogram bins, on the first few samples.
  Plan make_plan();
  // Folds in the samples from `first` up to `last`. If a device fails after some of them, returns those and
  // remembers the failure for `conclude`.
  Totals accumulate(const Plan& plan, size_t first, size_t last);
  Result conclude(const Plan& plan, const Totals& totals, Depth depth = Depth::whole);

 private:
  friend class Accumulator;

  void prepare_targets(std::span<const Sample> first_samples);
  std::vector<Sample> probe_reference(Probe& probe, TaskPlan& outputs);
  void adopt(const Plan& plan) { scorer_ = Scorer(reference_, plan.outputs, job_->tasks, job_->state); }
  const ValueInfos& values();
  SampleSides sample_for_diagnosis(size_t index) const;
  void add_deployment(const Plan& plan, bool timing, Result& result);
  void add_diagnosis(const Plan& plan, const Totals& totals, std::vector<StageCase> stages,
                     std::vector<BodyFindings> bodies, Result& result);

  const Job* job_;
  Graph reference_;  // In exact form, with its constants folded.
  Scorer scorer_;
  size_t sample_count_ = 0;
  bool prepared_ = false;
  bool lacks_samples_ = false;
  std::optional<ValueInfos> values_;
  std::map<size_t, SampleSides> stream_samples_;  // With recurrent state a sample cannot be loaded again.
  Notes notes_;
  std::optional<std::string> failure_;
};

// Some of 0..count-1, ordered so that any leading part is spread evenly.
std::vector<size_t> spread_indices(size_t count);

}  // namespace layerscope
