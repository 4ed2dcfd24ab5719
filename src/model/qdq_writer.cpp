#include "model/qdq_writer.h"

#include <algorithm>

#include "base/integers.h"
#include "model/edits.h"
#include "model/qdq_reader.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr const char* runtime_domain = "com.microsoft";
constexpr int64_t first_qdq_opset = 10;
// Older files must list every constant as an input too.
constexpr int64_t first_ir_with_plain_constants = 4;

}  // namespace

Tensor stored_codes(const Tensor& real, const Encoding& encoding) {
  if (encoding.dtype != DType::i32) return quantize(real, encoding);
  std::vector<double> values = to_doubles(real);
  for (size_t i = 0; i < values.size(); ++i) values[i] /= encoding.scale[i % encoding.scale.size()];
  return convert(Tensor::from(real.shape(), values), DType::i32);
}

QdqWriter::QdqWriter(Graph graph) : graph_(std::move(graph)), names_(graph_) {
  if (graph_.ir_version < first_ir_with_plain_constants) graph_.constant_inputs.clear();
  graph_.ir_version = std::max(graph_.ir_version, first_ir_with_plain_constants);
}

Node& QdqWriter::add_conversion(const std::string& op, const std::string& input, const std::string& output) {
  return added_.emplace_back(Node{.name = fresh(output + "_" + op), .op = op, .inputs = {input}, .outputs = {output}});
}

void QdqWriter::choose_domain(Node& node, const Encoding& encoding) {
  int64_t needed = encoding.is_per_tensor() ? first_qdq_opset : per_channel_opset;
  if (bit_width(encoding.dtype) == 16 || bit_width(encoding.dtype) == 4) needed = sixteen_bit_opset;
  node.domain = graph_.opset() < needed ? runtime_domain : "";
  if (!node.domain.empty()) graph_.opsets.try_emplace(runtime_domain, 1);
}

void QdqWriter::set_encoding(Node& node, const Encoding& encoding, Shape shape) {
  if (encoding.block_size > 0) {
    int64_t& size = shape.at(encoding.axis < 0 ? encoding.axis + std::ssize(shape) : encoding.axis);
    size = (size + encoding.block_size - 1) / encoding.block_size;
  } else {
    shape = encoding.is_per_tensor() ? Shape{} : Shape{std::ssize(encoding.scale)};
  }
  std::vector<int64_t> zero_points(encoding.scale.size());
  for (size_t i = 0; i < zero_points.size(); ++i) zero_points[i] = encoding.zero_point_at(i);
  const std::string codes = codes_of(node);
  node.inputs = {node.inputs[0], fresh(codes + "_scale"), fresh(codes + "_zero_point")};
  graph_.constants[node.inputs[1]] = convert(Tensor::from(shape, encoding.scale), DType::f32);
  graph_.constants[node.inputs[2]] = convert(Tensor::from(shape, zero_points), encoding.dtype);
  node.attributes.clear();
  if (!encoding.is_per_tensor()) node.attributes["axis"] = encoding.axis;
  if (encoding.block_size > 0) node.attributes["block_size"] = encoding.block_size;
  choose_domain(node, encoding);
}

Node& QdqWriter::add_decoding(const std::string& codes, const std::string& result, const Encoding& encoding,
                              const Shape& shape) {
  Node& decoder = add_conversion(encoding.is_affine() ? "DequantizeLinear" : "Cast", codes, result);
  if (encoding.is_affine()) {
    set_encoding(decoder, encoding, shape);
  } else {
    decoder.attributes["to"] = static_cast<int64_t>(DType::f32);
  }
  return decoder;
}

Node& QdqWriter::add_rounding(const std::string& source, const std::string& result, const Encoding& encoding) {
  const std::string codes = fresh(source + "_quantized");
  if (!encoding.is_affine()) {
    add_conversion("Cast", source, codes).attributes["to"] = static_cast<int64_t>(encoding.dtype);
    return add_decoding(codes, result, encoding);
  }
  Node& encoder = add_conversion("QuantizeLinear", source, codes);
  set_encoding(encoder, encoding);
  Node& decoder = add_conversion("DequantizeLinear", codes, result);
  decoder.inputs = {codes, encoder.inputs[1], encoder.inputs[2]};
  decoder.attributes = encoder.attributes;
  decoder.domain = encoder.domain;
  return decoder;
}

void QdqWriter::set_constant(Node& node, size_t slot, const std::string& name, const Tensor& real,
                             const std::optional<Encoding>& encoding) {
  set_input(graph_, names_, node, slot, name + (encoding ? "_quantized" : "_float"),
            encoding ? stored_codes(real, *encoding) : real);
  if (encoding)
    node.inputs[slot] =
        add_decoding(node.inputs[slot], fresh(name + "_dequantized"), *encoding, real.shape()).outputs[0];
}

void QdqWriter::set_packed_weights(Node& product, const std::string& name, const Tensor& real,
                                   const Encoding& encoding) {
  const int64_t bits = bit_width(encoding.dtype);
  const int64_t columns = real.shape().at(1);
  const int64_t blocks = std::ssize(encoding.scale) / columns;
  // Each column's codes lie together, filled up to `width`.
  const auto packed = [&](const Tensor& codes, int64_t width) {
    Tensor bytes = Tensor::zeros(DType::u8, {columns, divide_up(width * bits, 8)});
    const std::span<uint8_t> out = bytes.mutable_values<uint8_t>();
    const std::span<const uint8_t> in = codes.values<uint8_t>();
    for (int64_t i = 0; i < std::ssize(in); ++i) {
      const int64_t bit = i / columns * bits;
      out[i % columns * bytes.shape()[1] + bit / 8] |= in[i] << (bit % 8);
    }
    return bytes;
  };
  std::vector<uint8_t> zero_points(encoding.scale.size());
  for (size_t i = 0; i < zero_points.size(); ++i) zero_points[i] = static_cast<uint8_t>(encoding.zero_point_at(i));
  const Tensor scales = transpose(convert(Tensor::from({blocks, columns}, encoding.scale), DType::f32), {1, 0});
  const Tensor codes = packed(quantize(real, encoding), blocks * encoding.block_size);
  set_input(graph_, names_, product, 1, name + "_packed",
            codes.reshaped({columns, blocks, encoding.block_size * bits / 8}));
  set_input(graph_, names_, product, 2, name + "_scales", scales);
  set_input(graph_, names_, product, 3, name + "_zero_points",
            packed(Tensor::from({blocks, columns}, zero_points), blocks));
  product.attributes["bits"] = bits;
}

Graph QdqWriter::finish() && {
  graph_.nodes.insert(graph_.nodes.end(), added_.begin(), added_.end());
  sort_nodes(graph_);
  prune_keeping_inputs(graph_);
  graph_.sha256.clear();
  return std::move(graph_);
}

}  // namespace layerscope
