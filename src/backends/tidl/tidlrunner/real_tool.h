#pragma once

#include "backends/tidl/tidlrunner/config.h"

namespace layerscope::tidl {

inline constexpr const char* ti_runner = "tidlrunner-cli";

struct Arguments {
  Settings flags;                            // tidlrunner-cli's, such as "config_path".
  std::vector<std::string> other_arguments;  // Passed on to tidlrunner-cli as they are; a simulation names them.
  std::optional<bool> simulate;              // Empty: only if tidlrunner-cli is not on PATH.
};

// Runs `tidlrunner-cli inspect`, and fails unless it left new results in the config's `run_dir`. Where the tool would
// otherwise run on random data, it is told a loader, which `config` then has too.
void run_ti_tools(const Arguments& arguments, Config& config, Progress& progress);

}  // namespace layerscope::tidl
