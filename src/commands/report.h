#pragma once

#include <string>
#include <vector>

#include "base/fields.h"

namespace layerscope {

struct ReportOptions {
  std::vector<std::string> runs;  // Folders that hold a `result.json`, or such files. The first is the baseline.
  std::string output;             // By default `report.html` beside a single result, or `comparison.html` here.
  LAYERSCOPE_FIELDS(runs, output);
};

// Writes the HTML report of saved results, and returns its path.
std::string report(const ReportOptions& options);

}  // namespace layerscope
