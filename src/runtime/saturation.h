#pragma once

namespace layerscope {

// Whether this CPU's kernels for uint8 x int8 lose part of their sums, as on x86 without VNNI. Found by running one.
bool integer_kernels_saturate();

}  // namespace layerscope
