#pragma once

#include <memory>

#include "target/backend.h"

// The ONNX files that hb_mapper saves on its way: original float, optimized float and calibrated.
namespace layerscope::horizon {

bool is_stage_model(const Path& path);
std::shared_ptr<Target> open_stage_model(const TargetRequest& request);
// Makes such a model a reference, which takes the inputs of the model that it was built from.
void standardize_reference(Graph& graph);

}  // namespace layerscope::horizon
