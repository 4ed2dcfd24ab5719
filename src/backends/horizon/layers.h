#pragma once

#include "backends/horizon/build.h"
#include "target/target.h"

namespace layerscope::horizon {

// The log's rows as layers; failing those the calibrated nodes, or the model's inputs and outputs.
Deployment make_deployment(const Build& build, const DeploymentRequest& request);

}  // namespace layerscope::horizon
