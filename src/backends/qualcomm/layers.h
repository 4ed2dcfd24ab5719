#pragma once

#include "backends/qualcomm/network.h"
#include "backends/qualcomm/profile.h"
#include "target/target.h"

namespace layerscope::qualcomm {

// Joins the converted graph's ops with their times, and with the reference's nodes. Either part may be empty.
Deployment describe_layers(const Network& network, const Profile& profile, const DeploymentRequest& request);

// A converted tensor as the alignment takes it, with values of type `stored`.
TargetTensor as_target_tensor(const NetTensor& tensor, std::optional<DType> stored);

}  // namespace layerscope::qualcomm
