#pragma once

#include "target/target.h"

namespace layerscope {

// Works out `subgraphs` and `acceleration` from the layers, unless none has a placement. A layer without a placement
// counts neither way.
void summarize_placement(Deployment& deployment, const DeploymentRequest& request);

}  // namespace layerscope
