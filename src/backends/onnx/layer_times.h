#pragma once

#include "backends/onnx/kernel_profile.h"
#include "target/target.h"

namespace layerscope {

// One layer for each paired region, with both models' measured times if the request asks for timing.
// `target_session` then gets the target's optimised session, which takes long to make for a large graph.
Deployment time_layers(const DeploymentRequest& request, const TensorMap& reference_inputs, const ProfiledModel& target,
                       std::optional<Session>& target_session);

}  // namespace layerscope
