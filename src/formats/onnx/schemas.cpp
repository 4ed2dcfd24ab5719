#include "formats/onnx/schemas.h"

#include <onnx/defs/schema.h>

#include <algorithm>

namespace layerscope {

std::vector<AttributeSpec> attribute_specs(const Node& node, int64_t opset) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op, static_cast<int>(opset), node.domain);
  std::vector<AttributeSpec> specs;
  if (schema == nullptr) return specs;
  for (const auto& [name, attribute] : schema->attributes()) {
    AttributeSpec& spec = specs.emplace_back(AttributeSpec{name});
    const onnx::AttributeProto& fallback = attribute.default_value;
    if (fallback.has_i()) spec.fallback = fallback.i();
    if (fallback.has_f()) spec.fallback = fallback.f();
    if (fallback.has_s()) spec.fallback = fallback.s();
  }
  std::ranges::sort(specs, {}, &AttributeSpec::name);
  return specs;
}

}  // namespace layerscope
