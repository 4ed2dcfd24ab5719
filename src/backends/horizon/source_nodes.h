#pragma once

#include "backends/horizon/build.h"
#include "model/graph.h"
#include "result/deployment.h"

namespace layerscope::horizon {

// Gives each layer the nodes of `model` that it stands for, and the tensor that it ends in.
void link_layers(Deployment& deployment, const Graph& model, const Build& build);

// The model as it was calibrated, under the float model's names. It has no constants or attributes.
Graph calibrated_graph(const std::vector<CalibratedNode>& nodes);

}  // namespace layerscope::horizon
