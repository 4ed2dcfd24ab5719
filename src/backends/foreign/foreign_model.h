#pragma once

#include "base/io.h"

namespace layerscope {

// Fails if this is a model of a toolchain whose files layerscope does not read, and says how to get dumps from it.
void refuse_foreign_model(const Path& path);

}  // namespace layerscope
