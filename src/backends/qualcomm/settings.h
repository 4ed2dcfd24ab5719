#pragma once

#include <vector>

#include "backends/qualcomm/snpe_runner.h"
#include "target/backend.h"

namespace layerscope::qualcomm {

// The options that say how a DLC is described and run, on whichever device.
std::vector<OptionSpec> runner_option_specs();
RunnerOptions runner_options(const Settings& settings);

std::vector<MetadataFile> metadata_option(const Settings& settings);

}  // namespace layerscope::qualcomm
