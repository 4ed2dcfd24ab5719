#pragma once

#include "backends/tidl/artifacts.h"
#include "backends/tidl/traces.h"
#include "hardware/profile.h"
#include "target/target.h"

namespace layerscope::tidl {

// The subgraphs' layers and the nodes left on the CPU, as one graph. With a profile, each layer also gets its roofline.
Deployment describe_deployment(const Artifacts& artifacts, const Traces& traces,
                               const std::optional<DeviceProfile>& profile, const DeploymentRequest& request);

}  // namespace layerscope::tidl
