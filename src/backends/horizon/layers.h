#pragma once

#include <vector>

#include "backends/horizon/mapper_log.h"
#include "backends/horizon/model_info.h"
#include "model/graph.h"
#include "result/deployment.h"

namespace layerscope::horizon {

// The log's rows as layers, or failing those the model's inputs and outputs. `reference` may be null.
Deployment make_deployment(const MapperLog& log, const std::vector<ModelTensor>& model_info, const Graph* reference);

}  // namespace layerscope::horizon
