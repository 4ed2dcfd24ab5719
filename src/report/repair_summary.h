#pragma once

#include <string>

#include "result/result.h"

namespace layerscope {

// What `fix` changed and gained, for the terminal. `result.repair` must be set.
std::string format_repair_summary(const Result& result);

}  // namespace layerscope
