#pragma once

#include <tflite_schema.h>

#include <string>
#include <string_view>

#include "formats/tflite/tflite_file.h"

namespace layerscope::tflite {

// The first subgraph of a verified model, which `file` holds.
TfliteModel translate(const schema::Model& model, std::string_view file, const std::string& origin, HybridLayers hybrid);

}  // namespace layerscope::tflite
