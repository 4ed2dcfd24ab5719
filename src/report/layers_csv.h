#pragma once

#include <string>

#include "result/result.h"

namespace layerscope {

// One line for each input and tensor, with its layer's placement and time; then the layers that end in no tensor.
std::string format_layers_csv(const Result& result);

}  // namespace layerscope
