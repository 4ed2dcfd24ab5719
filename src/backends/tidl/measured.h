#pragma once

#include "backends/tidl/artifacts.h"

namespace layerscope::tidl {

// Adds the cycles that a board measured, from the *_perf.csv files and console logs among `files`. Several runs of a
// subgraph give a mean and a spread.
void add_measured_cycles(const std::vector<Path>& files, double clock_mhz, Artifacts& artifacts);

// Adds what result.yaml says of the whole model: its accuracy, and its time where a board measured that.
void add_recorded_results(const std::map<std::string, double>& results, Deployment& deployment);

}  // namespace layerscope::tidl
