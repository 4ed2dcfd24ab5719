#pragma once

#include <memory>
#include <vector>

#include "target/backend.h"

namespace layerscope {

// Every registered backend. The build generates the definition.
const std::vector<Backend>& all_backends();

// Opens `request.location` with the backend that recognises it best, or says why none does.
std::vector<std::shared_ptr<Target>> open_targets(const TargetRequest& request);

}  // namespace layerscope
