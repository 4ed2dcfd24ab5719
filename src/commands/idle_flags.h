#pragma once

#include <string>
#include <vector>

#include "base/notes.h"
#include "commands/inspect.h"

namespace layerscope {

// A note for each pattern of `flag` that matches none of the names.
Notes idle_patterns(const char* flag, const std::vector<std::string>& patterns, const std::vector<std::string>& names);
// A note for each flag of `inspect` itself that could do nothing in this run.
Notes idle_flags(const InspectOptions& options, const Job& job, const Result& result);

}  // namespace layerscope
