#pragma once

#include "commands/inspect.h"

namespace layerscope {

// Loads the reference, the samples and the targets that the options name.
Job open_job(const InspectOptions& options, Progress& progress, const InspectHooks& hooks);

}  // namespace layerscope
