#include "quantize/qdq.h"

#include <algorithm>

#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr const char* runtime_domain = "com.microsoft";
constexpr int64_t first_qdq_opset = 10;
// Older files must list every constant as an input too.
constexpr int64_t first_ir_with_plain_constants = 4;

// The rounding in tensor/encoding.h is float32's, which cannot tell neighbouring int32 codes apart.
Tensor codes_of(const Tensor& real, const Encoding& encoding) {
  if (encoding.dtype != DType::i32) return quantize(real, encoding);
  std::vector<double> values = to_doubles(real);
  for (size_t i = 0; i < values.size(); ++i) values[i] /= encoding.scale[i % encoding.scale.size()];
  return convert(Tensor::from(real.shape(), values), DType::i32);
}

}  // namespace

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

void QdqWriter::set_encoding(Node& node, const Encoding& encoding) {
  const Shape shape = encoding.is_per_tensor() ? Shape{} : Shape{std::ssize(encoding.scale)};
  std::vector<int64_t> zero_points(encoding.scale.size());
  for (size_t i = 0; i < zero_points.size(); ++i) zero_points[i] = encoding.zero_point_at(i);
  const std::string codes = node.op == "QuantizeLinear" ? node.outputs[0] : node.inputs[0];
  node.inputs = {node.inputs[0], fresh(codes + "_scale"), fresh(codes + "_zero_point")};
  graph_.constants[node.inputs[1]] = convert(Tensor::from(shape, encoding.scale), DType::f32);
  graph_.constants[node.inputs[2]] = convert(Tensor::from(shape, zero_points), encoding.dtype);
  node.attributes.clear();
  if (!encoding.is_per_tensor()) node.attributes["axis"] = encoding.axis;
  choose_domain(node, encoding);
}

void QdqWriter::add_decoding(const std::string& codes, const std::string& result, const Encoding& encoding) {
  if (encoding.is_affine()) {
    set_encoding(add_conversion("DequantizeLinear", codes, result), encoding);
  } else {
    add_conversion("Cast", codes, result).attributes["to"] = static_cast<int64_t>(DType::f32);
  }
}

void QdqWriter::add_rounding(const std::string& source, const std::string& result, const Encoding& encoding) {
  const std::string codes = fresh(source + "_quantized");
  if (!encoding.is_affine()) {
    add_conversion("Cast", source, codes).attributes["to"] = static_cast<int64_t>(encoding.dtype);
    add_decoding(codes, result, encoding);
    return;
  }
  Node& encoder = add_conversion("QuantizeLinear", source, codes);
  set_encoding(encoder, encoding);
  Node& decoder = add_conversion("DequantizeLinear", codes, result);
  decoder.inputs = {codes, encoder.inputs[1], encoder.inputs[2]};
  decoder.attributes = encoder.attributes;
  decoder.domain = encoder.domain;
}

void QdqWriter::set_constant(Node& node, size_t slot, const std::string& name, const Tensor& real,
                             const std::optional<Encoding>& encoding) {
  const std::string stored = fresh(name + (encoding ? "_quantized" : "_float"));
  graph_.constants[stored] = encoding ? codes_of(real, *encoding) : real;
  const std::string result = encoding ? fresh(name + "_dequantized") : stored;
  if (encoding) add_decoding(stored, result, *encoding);
  node.inputs.resize(std::max(node.inputs.size(), slot + 1));
  node.inputs[slot] = result;
}

Graph QdqWriter::finish() && {
  graph_.nodes.insert(graph_.nodes.end(), added_.begin(), added_.end());
  sort_nodes(graph_);
  // Callers feed the model by its inputs, needed or not.
  const std::vector<ValueInfo> inputs = graph_.inputs;
  prune(graph_);
  graph_.inputs = inputs;
  graph_.sha256.clear();
  return std::move(graph_);
}

ProductEncodings product_encodings(const Node& node, const Tensor& weights, const Tensor* bias,
                                   const std::optional<Encoding>& input, const WeightRule& rule) {
  const std::optional<int64_t> axis = channel_axis(node, 1, weights.shape());
  const bool accumulates = bias != nullptr && input && input->is_per_tensor() && axis && bias->shape().size() == 1 &&
                           bias->shape()[0] % weights.shape()[*axis] == 0 && rule.precision != Precision::float16;
  if (!accumulates) return {weight_encoding(weights, axis, rule)};
  Encoding encoding = weight_encoding(weights, axis, rule, least_weight_scales(*bias, input->scale[0]));
  return {encoding, bias_encoding(bias->size(), input->scale[0], encoding)};
}

}  // namespace layerscope
