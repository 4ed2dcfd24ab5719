#pragma once

#include "model/variants.h"

namespace layerscope {

// Empty for an operator that is not ONNX's own.
std::vector<AttributeSpec> attribute_specs(const Node& node, int64_t opset);

}  // namespace layerscope
