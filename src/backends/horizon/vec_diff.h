#pragma once

#include "target/backend.h"

namespace layerscope::horizon {

DiffTool vec_diff_tool();

}  // namespace layerscope::horizon
