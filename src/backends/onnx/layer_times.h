#pragma once

#include "backends/onnx/kernel_profile.h"
#include "target/target.h"

namespace layerscope {

// One layer for each paired region, with both models' measured times if the request asks for timing.
Deployment time_layers(const DeploymentRequest& request, const TensorMap& reference_inputs,
                       const ProfiledModel& target);

}  // namespace layerscope
