#pragma once

#include "hardware/partition.h"
#include "result/speed.h"

namespace layerscope {

struct FasterModel {
  Graph graph;
  Speedup speedup;
};

// Rewrites nodes into equal forms for as long as that lowers the profile's roofline. The result gives the outputs of
// `model` on all the `samples`, of which there is at least one.
FasterModel make_faster(const Graph& model, const std::vector<TensorMap>& samples, const DeviceProfile& profile,
                        const PlacementRules& rules);

}  // namespace layerscope
