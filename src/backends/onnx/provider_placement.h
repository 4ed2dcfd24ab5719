#pragma once

#include "runtime/session.h"
#include "target/target.h"

namespace layerscope {

// Places the layers as the provider partitions `model` when it is deployed.
void add_provider_placement(Deployment& deployment, const DeploymentRequest& request, const Graph& model,
                            const Provider& provider);

}  // namespace layerscope
