#pragma once

// The encodings that a graph's conversions and integer operators declare.

#include <optional>
#include <string>

#include "model/operators.h"
#include "model/topology.h"
#include "tensor/encoding.h"

namespace layerscope {

// The tensor of codes that a QuantizeLinear makes or a DequantizeLinear reads.
const std::string& codes_of(const Node& conversion);
// Of a QuantizeLinear or DequantizeLinear, unless it is computed at run time. `codes` is their type, for a node that
// has no zero point to tell it.
std::optional<Encoding> encoding_of(const Node& conversion, const Constants& constants, DType codes);
// The same for codes that may be small floats, whose steps are not even.
std::optional<Encoding> any_encoding_of(const Node& conversion, const Constants& constants, DType codes);
// Of the constant second input of an integer product. Its scale may sit in a Mul after the sums.
std::optional<Encoding> integer_weight_encoding(const Node& product, const Topology& topology,
                                                const Constants& constants);

struct StoredWeights {
  Tensor codes;
  Encoding encoding;
};
// The weights of a MatMulNBits, unpacked into MatMul's layout. Empty for any other node.
std::optional<StoredWeights> packed_weights(const Node& product, const Constants& constants);

}  // namespace layerscope
