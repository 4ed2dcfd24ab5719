#pragma once

#include <span>

#include "target/target.h"

namespace layerscope {

// Each unbroken run of layers on the accelerator becomes a subgraph. A layer without a placement breaks none.
void number_subgraphs(std::span<Layer> layers);

// Works out `subgraphs` and `acceleration` from the layers, unless none has a placement. A layer without a placement
// counts neither way.
void summarize_placement(Deployment& deployment, const DeploymentRequest& request);

}  // namespace layerscope
