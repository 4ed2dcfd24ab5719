#pragma once

#include <cstdint>

namespace layerscope {

inline int64_t divide_up(int64_t count, int64_t by) { return (count + by - 1) / by; }

}  // namespace layerscope
