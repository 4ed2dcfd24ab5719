#pragma once

#include <optional>
#include <string>
#include <vector>

#include "result/result.h"

namespace layerscope {

struct GateOptions {
  std::optional<double> min_sqnr;          // dB, for every output.
  std::optional<double> min_cosine;        // For every output.
  std::optional<double> min_coverage;      // 0 to 1.
  std::optional<double> max_drop;          // For the metric of every task.
  std::vector<std::string> fail_on;        // Causes, which commas may join.
  std::string baseline;                    // An earlier run's folder.
  std::optional<double> sqnr_tolerance;    // dB that an output may lose against the baseline.
  std::optional<double> metric_tolerance;  // Likewise, in a task's metric.
  std::optional<double> time_tolerance;    // Percent that a total time may gain.
  std::string junit;                       // A file to write the gates to.
  LAYERSCOPE_FIELDS(min_sqnr, min_cosine, min_coverage, baseline, sqnr_tolerance, time_tolerance, junit, max_drop,
                    fail_on, metric_tolerance);
};

// Checks the options and reads the baseline at once, so that a mistake shows before the run, and so that the run may
// replace the baseline's folder.
class Gates {
 public:
  explicit Gates(GateOptions options);
  // Empty if no gate is set. A run with NaN, a missing value or nothing compared fails whatever the gates are.
  std::vector<Gate> check(const Result& result) const;

 private:
  GateOptions options_;
  std::vector<std::string> causes_;
  std::optional<Result> baseline_;
};

// Passes if there are no failures, and otherwise names the first few.
Gate gate_from(const std::string& name, const std::vector<std::string>& failures, const std::string& success);

std::string format_junit(const std::vector<Gate>& gates);

// 3 if a device failed, 1 if a gate was missed, else 0.
int exit_status(const Result& result);

}  // namespace layerscope
