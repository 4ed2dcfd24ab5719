#pragma once

#include "hardware/partition.h"
#include "result/deployment.h"

namespace layerscope {

// The partition as a result shows it: layers with their rooflines, subgraphs, and the acceleration ratios.
Deployment simulate(const Partition& parts, const ModelView& model, const DeviceProfile& profile);

}  // namespace layerscope
