#pragma once

#include "commands/inspect.h"

namespace layerscope {

// Loads the reference, the samples and the targets that the options name.
Job open_job(const InspectOptions& options, Progress& progress, const InspectHooks& hooks);

// A note for each backend option that none of the job's targets takes.
Notes unused_settings(const Job& job, const Settings& settings);

}  // namespace layerscope
