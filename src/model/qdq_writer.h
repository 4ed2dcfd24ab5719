#pragma once

#include <deque>
#include <optional>
#include <string>

#include "model/topology.h"
#include "tensor/encoding.h"

namespace layerscope {

// The codes of a constant. Unlike `quantize`, this tells neighbouring int32 codes apart.
Tensor stored_codes(const Tensor& real, const Encoding& encoding);

// The first of ONNX's opsets whose QuantizeLinear and DequantizeLinear have an axis, and 16-bit codes.
inline constexpr int64_t per_channel_opset = 13;
inline constexpr int64_t sixteen_bit_opset = 21;

// Adds roundings to a graph. Where the graph's opset lacks what an encoding needs, it uses ONNX Runtime's own
// QuantizeLinear and DequantizeLinear, in the domain com.microsoft. A float16 encoding is a pair of Casts.
class QdqWriter {
 public:
  explicit QdqWriter(Graph graph);

  // Its nodes may be edited. Added nodes join them only in `finish`, so references to them stay valid.
  Graph& graph() { return graph_; }
  NameMaker& names() { return names_; }
  std::string fresh(const std::string& wanted) { return names_.fresh(wanted); }

  // Makes `result` the rounded value of `source`. Returns the node that decodes it.
  Node& add_rounding(const std::string& source, const std::string& result, const Encoding& encoding);
  // Makes an existing QuantizeLinear or DequantizeLinear node use an affine encoding. Blocks need the tensor's `shape`.
  void set_encoding(Node& node, const Encoding& encoding, Shape shape = {});

  // Gives a node a constant input, stored in `encoding` or else as it is. Its name starts with `name`.
  void set_constant(Node& node, size_t slot, const std::string& name, const Tensor& real,
                    const std::optional<Encoding>& encoding);

  // Gives a MatMulNBits other weights, in MatMul's layout: unsigned codes of 4 or 8 bits, in blocks along the rows.
  void set_packed_weights(Node& product, const std::string& name, const Tensor& real, const Encoding& encoding);

  // Sorts the nodes and drops what is no longer used.
  Graph finish() &&;

 private:
  Node& add_conversion(const std::string& op, const std::string& input, const std::string& output);
  Node& add_decoding(const std::string& codes, const std::string& result, const Encoding& encoding,
                     const Shape& shape = {});
  void choose_domain(Node& node, const Encoding& encoding);

  Graph graph_;
  NameMaker names_;
  std::deque<Node> added_;
};

}  // namespace layerscope
