#pragma once

#include <algorithm>

#include "base/io.h"

namespace layerscope {

// By spelling alone, so both must be normal or canonical. A folder lies under itself, and nothing under an empty path.
inline bool lies_under(const Path& path, const Path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace layerscope
