#pragma once

#include <memory>
#include <vector>

#include "formats/model_file/model_file.h"
#include "target/backend.h"

namespace layerscope {

// Every registered backend. The build generates the definition.
const std::vector<Backend>& all_backends();

// Opens `request.location` with the backend that recognises it best, or says why none does.
std::vector<std::shared_ptr<Target>> open_targets(const TargetRequest& request);

// The model in ONNX's own operators, whichever toolchain wrote it.
Graph load_reference(const Path& path, HybridLayers hybrid = HybridLayers::in_float);

}  // namespace layerscope
