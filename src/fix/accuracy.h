#pragma once

#include <string>
#include <vector>

#include <map>
#include <memory>
#include "align/alignment.h"
#include "runtime/stream.h"
#include "tasks/class_counts.h"
#include "tasks/scorer.h"

namespace layerscope {

// For each output or task that guides the search, the energy of its error over that of its signal.
using Noise = std::vector<double>;
Noise sum_of(const std::vector<Noise>& parts);

// One output in some samples.
struct OutputTally {
  OutputSums sums;
  ClassCounts classes;
};

// What one sample adds to an Accuracy.
struct SampleAccuracy {
  std::vector<OutputTally> outputs;
  std::vector<OutputSums> guides;
  std::vector<TaskTally> tasks;
};

struct Accuracy {
  Scorer scorer;
  std::vector<std::shared_ptr<const SampleAccuracy>> samples;
  Noise noise;
  double output_noise = 0;  // Of the worst output.
  Figure agreement;         // Of the worst output that holds scores.
  std::vector<TaskResult> tasks;
  std::vector<double> sample_shares;  // Each sample's part in the noise.

  double worst_noise() const;
  // Of the worst output; empty if there is no error, or a value is not finite.
  Figure sqnr_db() const;
  // Of the task that lost most.
  Figure drop() const;
};

// Over some of the samples.
Accuracy part_of(const Accuracy& accuracy, const std::vector<size_t>& positions);
// Over the samples of both.
Accuracy pooled(const Accuracy& first, const Accuracy& second);

// Whose noise the search lowers: each output's, or that of each task's stand-in for its metric.
enum class Guide { outputs, tasks };

// Measures versions of the target against the reference's outputs on one set of samples.
class Judge {
 public:
  // `outputs` pair the reference's outputs with the target's: first the scorer's own, then any others that tasks read.
  Judge(const Graph& reference, Scorer scorer, Guide guide, std::vector<Pair> outputs, SampleStream reference_stream,
        SampleStream target_stream);

  // The judge of some of this one's samples.
  Judge part(const std::vector<size_t>& positions) const;

  // Fit for this judge, and for those of its parts.
  Session session_for(const Graph& target, const SessionOptions& options = {}) const;
  Accuracy measure(const Session& target) const;
  Accuracy measure(const Graph& target, const SessionOptions& options = {}) const;
  // The sums behind a Noise, between two runs of versions of the target. An output that `actual` lacks is unchanged.
  std::vector<OutputSums> guide_sums(const TensorMap& expected, const TensorMap& actual) const;
  // The target's input that marks padding, which `guide_sums` looks for in `expected`; or "".
  const std::string& mask() const { return scorer_.padding().mask; }
  const SampleStream& stream() const { return target_stream_; }
  std::vector<std::string> target_names() const;
  // The target's output for each entry of a Noise. Empty where the entries are tasks.
  std::vector<std::string> guiding_outputs() const;
  // The fewest values that an entry of a Noise rests on in one sample.
  size_t smallest_output() const;

 private:
  void keep_expected();
  std::vector<OutputSums> guide_sums(const Answers& answers) const;
  SampleAccuracy score(const Answers& answers) const;
  Sample sample_at(size_t position) const;

  std::shared_ptr<const Session> reference_;
  Scorer scorer_;
  Guide guide_;
  std::vector<Pair> outputs_;
  SampleStream reference_stream_;
  SampleStream target_stream_;
  std::shared_ptr<std::map<size_t, Sample>> outlines_;  // By index, for tasks: the samples without their bulk.
  std::vector<TensorMap> expected_;  // For every sample if they fit a bound on memory, or else for the first only.
};

}  // namespace layerscope
