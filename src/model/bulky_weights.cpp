#include "model/bulky_weights.h"

#include <algorithm>

#include "model/qdq_reader.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr size_t bulky_elements = size_t{1} << 16;

}  // namespace

bool decodes_bulky_weight(const Node& node, const Constants& constants) {
  const bool widens = casts_to(node, DType::f32);
  const Tensor* stored = widens || is(node, trait::decodes) ? constants(node.input(0)) : nullptr;
  if (stored == nullptr || stored->size() < bulky_elements || element_size(stored->dtype()) > 2) return false;
  if (widens) return is_float(stored->dtype());
  const Tensor* scale = constants(node.input(1));
  const Tensor* zero_point = constants(node.input(2));
  const bool has_zero_point = zero_point != nullptr && zero_point->dtype() == stored->dtype();
  return is_integer(stored->dtype()) && scale != nullptr && scale->dtype() == DType::f32 && scale->size() > 0 &&
         (has_zero_point || node.input(2).empty()) && !node.attributes.contains("output_dtype");
}

Tensor decode_weight(const Node& node, const Constants& constants) {
  if (const std::optional<StoredWeights> packed = packed_weights(node, constants))
    return dequantize(packed->codes, packed->encoding);
  const Tensor& stored = *constants(node.input(0));
  return is(node, trait::decodes) ? dequantize(stored, encoding_of(node, constants, stored.dtype()).value())
                                  : convert(stored, DType::f32);
}

std::function<Tensor()> weight_decoder(const Node& node, const Constants& constants) {
  Graph operands;
  for (const std::string& name : node.inputs) {
    if (const Tensor* value = constants(name)) operands.constants[name] = *value;
  }
  return [node, operands] { return decode_weight(node, constants_of(operands)); };
}

NameSet weights_left_encoded(const Graph& graph, const Topology& topology) {
  NameSet names;
  size_t bytes = 0;
  for (const Node& node : graph.nodes) {
    if (!(is(node, trait::decodes) || casts_to(node, DType::f32)) || !makes_constants(node, topology)) continue;
    // The file may hold floats, and round them itself.
    const Node* encoder = topology.producer(node.input(0));
    const Tensor* stored = graph.find_constant((is(encoder, trait::encodes | trait::casts) ? *encoder : node).input(0));
    const auto is_folded = [&](const Node* reader) { return makes_constants(*reader, topology); };
    const std::string& result = node.outputs.front();
    if (stored == nullptr || stored->size() < bulky_elements ||
        std::ranges::any_of(topology.consumers(result), is_folded))
      continue;
    names.insert(result);
    bytes += stored->size() * sizeof(float);
  }
  return bytes > large_model_bytes ? names : NameSet();
}

}  // namespace layerscope
