#pragma once

#include "commands/fix.h"

namespace layerscope {

// `fix --faster`. The result is a simulation of the new model on the device, with `speedup` set.
Result fix_speed(const FixOptions& options, Progress& progress, const InspectHooks& hooks);

}  // namespace layerscope
