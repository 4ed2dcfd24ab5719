#pragma once

#include "backends/tidl/artifacts.h"
#include "hardware/roofline.h"

namespace layerscope::tidl {

// The profile that the user chose, or that of the device that the work folder names, or one made from the settings at
// the end of the compiler's estimate.
std::optional<DeviceProfile> profile_for(const Artifacts& artifacts, const std::optional<std::string>& chosen);

// The size of a layer's output. `bits` is the subgraph's width, for layers whose type is not known.
int64_t output_bytes(const NetLayer& layer, int64_t bits);
// The weights of a convolution or an inner product, from its MACs and its shape.
std::optional<int64_t> weight_count(const NetLayer& layer);
Work work_of(const NetLayer& layer, const Net& net, int64_t bits);

}  // namespace layerscope::tidl
