#include "model/qdq_reader.h"

#include "tensor/convert.h"

namespace layerscope {
namespace {

const Tensor* integer_weight_scale(const Node& node, const Topology& topology, const Constants& constants) {
  if (node.op == "DynamicQuantizeMatMul") return constants(node.input(2));
  if (node.op == "MatMulIntegerToFloat") return constants(node.input(3));
  const Node* cast = topology.sole_consumer(node.outputs.front());
  const Node* rescale = cast == nullptr ? nullptr : topology.sole_consumer(cast->outputs.front());
  if (rescale == nullptr || rescale->op != "Mul") return nullptr;
  for (const std::string& input : rescale->inputs) {
    const Node* scales = topology.producer(input);
    if (scales == nullptr || scales->op != "Mul") continue;
    for (const std::string& factor : scales->inputs) {
      if (const Tensor* scale = constants(factor)) return scale;
    }
  }
  return nullptr;
}

}  // namespace

const std::string& codes_of(const Node& conversion) {
  return is(conversion, trait::encodes) ? conversion.outputs.front() : conversion.input(0);
}

std::optional<Encoding> encoding_of(const Node& conversion, const Constants& constants, DType codes) {
  const Tensor* scale = constants(conversion.input(1));
  const Tensor* zero_point = constants(conversion.input(2));
  if (scale == nullptr || scale->size() == 0 || (zero_point == nullptr && !conversion.input(2).empty())) {
    return std::nullopt;
  }
  if (zero_point != nullptr) codes = zero_point->dtype();
  if (!is_integer(codes)) return std::nullopt;
  return Encoding{.dtype = codes,
                  .scale = to_doubles(*scale),
                  .zero_point = zero_point != nullptr ? to_int64s(*zero_point) : std::vector<int64_t>{0},
                  .axis = scale->size() == 1 ? 1 : conversion.get<int64_t>("axis", 1),
                  .block_size = conversion.get<int64_t>("block_size", 0)};
}

std::optional<Encoding> integer_weight_encoding(const Node& product, const Topology& topology,
                                                const Constants& constants) {
  const Tensor* scale = product.op != "MatMulNBits" ? integer_weight_scale(product, topology, constants) : nullptr;
  if (scale == nullptr) return std::nullopt;
  const Tensor* zero_point = constants(product.input(product.op == "MatMulIntegerToFloat" ? 5 : 3));
  return Encoding{.dtype = constants(product.input(1))->dtype(),
                  .scale = to_doubles(*scale),
                  .zero_point = zero_point != nullptr ? to_int64s(*zero_point) : std::vector<int64_t>(),
                  .axis = is(product, trait::convolves) ? 0 : -1};
}

}  // namespace layerscope
