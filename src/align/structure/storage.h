#pragma once

#include <optional>
#include <string>

#include "align/structure/logical_graph.h"
#include "tensor/encoding.h"

namespace layerscope::structure {

// One member of a value, and how it stands for the real numbers.
struct Storage {
  std::string tensor;
  std::optional<Encoding> decoding;  // Set if `tensor` holds codes.
  std::optional<Encoding> encoding;  // These three are as in Pair.
  std::optional<Encoding> read_back;
  std::optional<std::string> unrounded;
};

// The member that later layers really see: the one after the last rounding.
std::string seen_member(const LogicalGraph& graph, int value);
Storage storage_of(const LogicalGraph& graph, const std::string& member);

// The encoding of a QuantizeLinear or DequantizeLinear node, unless it is computed at run time.
std::optional<Encoding> encoding_of(const LogicalGraph& graph, const Node& conversion);
// For integers, the encoding of the nearest conversion, also across operators that only move codes.
std::optional<Encoding> encoding_of_codes(const LogicalGraph& graph, const std::string& codes);

}  // namespace layerscope::structure
