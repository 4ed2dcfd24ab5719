#pragma once

#include <optional>
#include <string>

#include "commands/inspect.h"

namespace layerscope {

struct FixOptions {
  std::string model;
  std::string target;  // A quantized model, or a vendor's encodings or artifacts. Empty for the built-in quantizer.
  std::string output;  // A folder; empty to write nothing.
  SampleOptions samples;
  Settings settings;  // The backends' options.
  std::optional<double> min_sqnr;
  std::optional<double> min_agreement;
  std::optional<double> max_drop;
  std::string labels;  // These three are as for `inspect`.
  std::vector<std::string> task;
  bool sample_data = true;
  std::string budget = "200";      // Evaluations, or a time such as "90s", "5m" or "1h".
  std::string max_bits = "float";  // The widest precision to raise layers to: "8", "16" or "float".
  bool diagnose = true;            // These two are for the report on the fixed model.
  bool timing = true;
  int threads = 0;
  bool faster = false;  // Rewrite the float model for the device, in place of repairing a quantized one.

  LAYERSCOPE_FIELDS(model, target, output, samples, settings, min_sqnr, min_agreement, max_drop, labels, task,
                    sample_data, budget, max_bits, threads, faster, diagnose, timing);
};

// Compares the fixed model with the reference on the held-out samples, with `repair` set. A missed goal is not an
// error: see `repair->goal_met`. Of the hooks, `samples`, `amend` and the metric apply.
Result fix(const FixOptions& options, Progress& progress, const InspectHooks& hooks = {});

}  // namespace layerscope
