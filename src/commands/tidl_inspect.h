#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "commands/tidl_config.h"
#include "result/result.h"

namespace layerscope {

struct TidlInspectOptions {
  TidlFlagValues flags;                      // tidlrunner-cli's, such as "config_path".
  std::vector<std::string> other_arguments;  // Passed on to tidlrunner-cli as they are; a simulation names them.
  std::optional<bool> simulate;              // Empty: only if tidlrunner-cli is not on PATH.
  LAYERSCOPE_FIELDS(flags, other_arguments, simulate);
};

struct TidlInspection {
  Result result;
  Path report;  // modelinspector.html, with result.json beside it.
};

// Compiles and runs a model as its TI config says, with TI's tools or in simulation, and inspects the outcome.
TidlInspection tidl_inspect(const TidlInspectOptions& options, Progress& progress);

}  // namespace layerscope
