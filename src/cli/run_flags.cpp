#include "cli/command.h"

#include <set>

#include "commands/backends.h"

namespace layerscope::cli {

void add_backend_flags(Flags& flags, Settings& settings) {
  std::set<std::string> added;
  for (const Backend& backend : all_backends()) {
    flags.group("Targets: " + backend.kind);
    for (const OptionSpec& option : backend.options) {
      if (added.insert(option.name).second) flags.setting(option, settings);
    }
  }
}

void add_gate_flags(Flags& flags, GateOptions& options) {
  flags.group("Gates (a miss gives status 1)");
  flags.option("--min-sqnr", options.min_sqnr, "DB", "Every output must reach this SQNR");
  flags.option("--min-cosine", options.min_cosine, "X", "Every output must reach this cosine");
  flags.option("--min-coverage", options.min_coverage, "SHARE",
               "Of the tensors not fused, this share (0 to 1) must be compared");
  flags.option("--max-drop", options.max_drop, "POINTS", "No task's metric may lose more than this");
  flags.option("--fail-on", options.fail_on, "CAUSE[,CAUSE]", "No finding may have one of these causes");
  flags.option("--baseline", options.baseline, "RUN_DIR",
               "Accuracy, placement and time must be no worse than in this run");
  flags.option("--sqnr-tolerance", options.sqnr_tolerance, "DB",
               "What an output may lose against the baseline (default 1)");
  flags.option("--metric-tolerance", options.metric_tolerance, "POINTS",
               "What a task's metric may lose against the baseline (default 1)");
  flags.option("--time-tolerance", options.time_tolerance, "PERCENT",
               "What a total time may gain against the baseline (default 25)");
  flags.option("--junit", options.junit, "FILE", "Write the gates as JUnit XML");
}

}  // namespace layerscope::cli
