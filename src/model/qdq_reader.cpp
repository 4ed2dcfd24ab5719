#include "model/qdq_reader.h"

#include "tensor/convert.h"
#include "tensor/small_float.h"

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
  const std::optional<Encoding> encoding = any_encoding_of(conversion, constants, codes);
  return encoding && is_integer(encoding->dtype) ? encoding : std::nullopt;
}

std::optional<Encoding> any_encoding_of(const Node& conversion, const Constants& constants, DType codes) {
  const Tensor* scale = constants(conversion.input(1));
  const Tensor* zero_point = constants(conversion.input(2));
  if (scale == nullptr || scale->size() == 0 || (zero_point == nullptr && !conversion.input(2).empty())) {
    return std::nullopt;
  }
  if (zero_point != nullptr) codes = zero_point->dtype();
  if (!is_integer(codes) && !is_small_float(codes)) return std::nullopt;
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

std::optional<StoredWeights> packed_weights(const Node& product, const Constants& constants) {
  const Tensor* packed = constants(product.input(1));
  const Tensor* scales = constants(product.input(2));
  const Tensor* zero_points = constants(product.input(3));
  if (product.op != "MatMulNBits" || packed == nullptr || scales == nullptr || !product.input(4).empty() ||
      (!product.input(3).empty() && (zero_points == nullptr || zero_points->dtype() != DType::u8))) {
    return std::nullopt;
  }
  // The runtime has checked these against the tensors' sizes.
  const auto rows = product.get<int64_t>("K", 0);
  const auto columns = product.get<int64_t>("N", 1);
  const auto bits = product.get<int64_t>("bits", 4);
  const int64_t blocks = static_cast<int64_t>(scales->size()) / columns;
  const auto field = [&](const Tensor& bytes, int64_t column, int64_t index) {
    const uint8_t byte = bytes.values<uint8_t>()[column * (bytes.size() / columns) + index * bits / 8];
    return (byte >> (index * bits % 8)) & ((1 << bits) - 1);
  };
  const DType dtype = bits == 4 ? DType::u4 : DType::u8;
  StoredWeights stored{Tensor(dtype, {rows, columns}),
                       {.dtype = dtype,
                        .scale = to_doubles(transpose(scales->reshaped({columns, blocks}), {1, 0})),
                        .axis = 0,
                        .block_size = product.get<int64_t>("block_size", 0)}};
  const std::span<uint8_t> codes = stored.codes.mutable_values<uint8_t>();
  // In tiles, as this transposes.
  constexpr int64_t tile = 64;
  const uint8_t* bytes = packed->values<uint8_t>().data();
  const auto column_bytes = static_cast<int64_t>(packed->size()) / columns;
  const int mask = (1 << bits) - 1;
  for (int64_t first = 0; first < columns; first += tile) {
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* in = bytes + row * bits / 8;
      uint8_t* out = &codes[row * columns];
      const int64_t shift = row * bits % 8;
      for (int64_t column = first, end = std::min(first + tile, columns); column < end; ++column)
        out[column] = (in[column * column_bytes] >> shift) & mask;
    }
  }
  if (zero_points == nullptr) stored.encoding.zero_point = {1 << (bits - 1)};
  for (int64_t i = 0; zero_points != nullptr && i < blocks * columns; ++i)
    stored.encoding.zero_point.push_back(field(*zero_points, i % columns, i / columns));
  return stored;
}

}  // namespace layerscope
