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

struct WrittenReport {
  std::string path;
  std::string differences;  // For the terminal. Empty for a single run.
};

// Writes the HTML report of saved results.
WrittenReport report(const ReportOptions& options);

}  // namespace layerscope
