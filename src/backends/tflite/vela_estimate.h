#pragma once

#include "formats/tflite/tflite_file.h"
#include "result/deployment.h"

namespace layerscope::vela {

// Adds placement and cycles from Vela's tables, if the model at `path` has any. `deployment` has a layer for each of
// the model's operators, in their order.
void add_estimate(const TfliteModel& model, const Path& path, Deployment& deployment);

}  // namespace layerscope::vela
