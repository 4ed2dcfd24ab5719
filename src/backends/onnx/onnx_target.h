#pragma once

#include <memory>
#include <string>

#include "target/backend.h"

namespace layerscope {

// An ONNX model as a target, run in exact form. `reference_inputs` is needed only where the model's inputs have other
// names than the samples'.
std::shared_ptr<Target> make_onnx_target(Graph model, std::string name, const Settings& settings = {},
                                         const std::vector<ValueInfo>& reference_inputs = {});

}  // namespace layerscope
