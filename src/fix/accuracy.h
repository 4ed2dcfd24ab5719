#pragma once

#include <string>
#include <vector>

#include "align/alignment.h"
#include "quantize/stream.h"
#include "tasks/class_counts.h"
#include "tasks/scorer.h"

namespace layerscope {

// For each output, the energy of its error over that of its signal.
using Noise = std::vector<double>;
Noise sum_of(const std::vector<Noise>& parts);

// One output in some samples.
struct OutputTally {
  OutputSums sums;
  ClassCounts classes;
};

struct Accuracy {
  std::vector<std::vector<OutputTally>> samples;  // For each sample and output.
  Noise noise;
  Figure agreement;                   // Of the worst output that holds scores.
  std::vector<double> sample_shares;  // Each sample's part in the outputs' error.

  double worst_noise() const;
  // Of the worst output; empty if there is no error, or a value is not finite.
  Figure sqnr_db() const;
};

// Over some of the samples.
Accuracy part_of(const Accuracy& accuracy, const std::vector<size_t>& positions);
// Over the samples of both.
Accuracy pooled(const Accuracy& first, const Accuracy& second);

// Measures versions of the target against the reference's outputs on one set of samples.
class Judge {
 public:
  // `outputs` pair the reference's outputs with the target's.
  Judge(const Graph& reference, std::vector<Pair> outputs, SampleStream reference_stream, SampleStream target_stream);

  // The judge of some of this one's samples.
  Judge part(const std::vector<size_t>& positions) const;

  // Fit for this judge, and for those of its parts.
  Session session_for(const Graph& target, const SessionOptions& options = {}) const;
  Accuracy measure(const Session& target) const;
  Accuracy measure(const Graph& target, const SessionOptions& options = {}) const;
  const std::vector<Pair>& outputs() const { return outputs_; }
  const SampleStream& stream() const { return target_stream_; }
  std::vector<std::string> target_names() const;
  // The fewest elements that an output has in the first sample.
  size_t smallest_output() const;

 private:
  void keep_expected();

  std::shared_ptr<const Session> reference_;
  std::vector<Pair> outputs_;
  SampleStream reference_stream_;
  SampleStream target_stream_;
  std::vector<TensorMap> expected_;  // For every sample if they fit a bound on memory, or else for the first only.
};

}  // namespace layerscope
