#include <fmt/base.h>

#include <memory>

#include "cli/command.h"
#include "commands/report.h"

namespace layerscope::cli {

Action define_report(Flags& flags) {
  auto options = std::make_shared<ReportOptions>();
  flags.option("runs", options->runs, "RUN_DIR", "Folders that hold a result.json; the first is the baseline");
  flags.required();
  flags.option("-o,--output", options->output, "FILE.html",
               "Where to write; by default RUN_DIR/report.html, or comparison.html for several runs");
  return [options](Progress&) {
    const auto [path, differences] = report(*options);
    fmt::print("{}{}{}\n", differences, differences.empty() ? "" : "\n", path);
    return 0;
  };
}

}  // namespace layerscope::cli
