#pragma once

#include <optional>
#include "base/io.h"
#include "formats/tflite/tflite_file.h"
#include "model/graph.h"

namespace layerscope {

// The user's model, from a file in any format that can be the reference.
Graph load_model(const Path& path, HybridLayers hybrid = HybridLayers::in_float);
// A quantized TFLite model with its weights as they are and nothing else rounded. Empty for any other model.
std::optional<Graph> load_unrounded(const Path& path);
// Judges by the first bytes, so a truncated model still counts.
bool looks_like_model(const Path& path);
bool is_tflite_model(const Path& path);

}  // namespace layerscope
