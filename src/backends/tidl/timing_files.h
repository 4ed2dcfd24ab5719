#pragma once

// TI's two tables of cycles. `origin` names the file in messages.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "result/deployment.h"

namespace layerscope::tidl {

struct EstimatedLayer {
  Timing timing;
  double output_bytes = 0;                        // With some padding.
  std::map<std::string, std::string> attributes;  // A convolution's, under the drawing's names for them.
  std::optional<Geometry> geometry;
};

// The compiler's estimate for one subgraph.
struct Estimate {
  std::map<int64_t, EstimatedLayer> layers;     // By layer index.
  std::map<std::string, std::string> settings;  // What follows the table, such as "CPUFREQ_MHZ".
};
bool looks_like_estimate(std::string_view head);
Estimate parse_estimate(std::string_view text, const std::string& origin);

// One run of one subgraph on a board.
struct MeasuredCycles {
  double total = 0;
  Figure kernel;
};
using MeasuredRun = std::map<int64_t, MeasuredCycles>;  // By layer index.

// Every table in a *_perf.csv or in a console log, in order; none if the text holds none.
std::vector<MeasuredRun> parse_measured_runs(std::string_view text);

}  // namespace layerscope::tidl
