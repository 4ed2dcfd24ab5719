#include "commands/diff.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "commands/backends.h"

namespace layerscope {
namespace {

constexpr const char* usual_columns = "manual";

// Null for the usual columns.
const DiffTool* tool_with_columns(const DiffOptions& options) {
  if (options.columns.empty() || options.columns == usual_columns) return nullptr;
  for (const Backend& backend : all_backends()) {
    if (!backend.diff_tool || backend.diff_tool->columns != options.columns) continue;
    if (options.all_columns)
      fail("--all-columns adds to the usual columns, so it cannot go with --columns {}", options.columns);
    return &*backend.diff_tool;
  }
  fail("--columns: found '{}', expected {}", options.columns, join(diff_column_sets(), " or "));
}

}  // namespace

std::vector<std::string> diff_column_sets() {
  std::vector<std::string> names = {usual_columns};
  for (const Backend& backend : all_backends()) {
    if (backend.diff_tool) names.push_back(backend.diff_tool->columns);
  }
  return names;
}

DiffResult diff(const DiffOptions& options, Progress& progress) {
  const DiffTool* tool = tool_with_columns(options);
  DiffResult result = compare_files(options, progress);
  if (options.output.empty()) return result;
  const std::string csv = tool != nullptr ? tool->csv(options, result) : diff_csv(result, options.all_columns);
  if (options.output == "-") {
    std::fputs(csv.c_str(), stdout);
    std::fflush(stdout);
  } else {
    write_file(options.output, csv);
  }
  return result;
}

}  // namespace layerscope
