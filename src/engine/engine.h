#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "align/alignment.h"
#include "diagnose/diagnose.h"
#include "result/result.h"
#include "target/target.h"

namespace layerscope {

// Sees each sample in order: the reference's tensors, and the last target's under the same names and layouts.
using SampleObserver = std::function<void(const Sample& sample, const TensorMap& reference, const TensorMap& target)>;

// One comparison of a reference with its successive targets.
struct Job {
  std::shared_ptr<const Graph> reference;  // Null for artifacts inspected alone.
  std::vector<std::shared_ptr<Target>> targets;
  std::shared_ptr<const SampleSource> samples;  // Null where no target has values.
  std::vector<StateLink> state;
  PairOverrides overrides;  // For the last target.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  TaskRequest tasks;
  bool diagnose = true;
  bool timing = true;
  DiagnoseOptions diagnosis;
  Path output_folder;
  SampleObserver on_sample;
  Progress* progress = nullptr;  // Never null.

  // Makes a target of a body of the last one's graph. Without it, bodies are judged by their results alone.
  std::function<std::shared_ptr<Target>(Graph, const std::string& name)> graph_target;

  // Whether `include` and `exclude` leave a tensor in. Inputs, which have no producer, and outputs always stay.
  bool selects(const std::string& tensor, const Node* producer) const;
};

// Plans, accumulates and concludes. For the phases one by one, see engine/comparison.h.
Result run_job(const Job& job);

}  // namespace layerscope
