#pragma once

#include <string>
#include <vector>

#include "base/notes.h"
#include "commands/tidl_config.h"
#include "target/backend.h"

namespace layerscope {

// The built-in quantizer's nearest match to a config. What does not carry over is added to `notes`.
Settings tidl_simulation_settings(const TidlConfig& config, const Graph& model, Notes& notes);

}  // namespace layerscope
