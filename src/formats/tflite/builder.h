#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/network.h"

namespace layerscope::tflite {

// ONNX's operators on images want channels first, so a tensor of four axes stays so for as long as it can.
enum class Layout { as_in_file, channels_first };
inline const Permutation to_channels_first = {0, 3, 1, 2};

// One of the file's tensors in the network.
struct Value {
  std::string name;
  Layout layout = Layout::as_in_file;
  Shape shape;                       // In the file's order.
  DType dtype = DType::undefined;    // Float32 where the file has codes.
  std::optional<Encoding> encoding;  // Along the file's axes.
};

using Attributes = std::map<std::string, Attribute>;

// A network under construction. It changes constants at once, so that weights stay weights with their encodings.
class Builder {
 public:
  Network network;

  std::string fresh(const std::string& wanted) { return names_.fresh(wanted); }
  const Tensor* find_constant(const std::string& name) const { return network.graph.find_constant(name); }
  // `name` must be fresh.
  std::string set_constant(const std::string& name, const Tensor& real, const std::optional<Encoding>& encoding = {});
  std::optional<Encoding> encoding_of_constant(const std::string& name) const;
  void add(Node node);

  // These make `<tensor>/<label>` unless it exists, with the same encoding.
  std::string transposed(const std::string& tensor, const Permutation& order, const std::string& label);
  // With axes of size 1 in front.
  std::string with_leading_axes(const std::string& tensor, int64_t count);
  // In the given layout. For channels first, fewer than four axes are taken as NumPy broadcasts them.
  std::string arranged(const Value& value, Layout layout);

  // Drops what no output needs. A weight that is left only in another layout takes over the file's name for it.
  Network finish() &&;

 private:
  std::string rearranged(const std::string& original, const std::string& name, const Tensor& real,
                         const std::optional<Encoding>& encoding);
  std::string derive(const std::string& tensor, const std::string& name, Node node);

  NameMaker names_{Graph()};
  std::map<std::string, Encoding> constant_encodings_;
  std::map<std::string, std::string> originals_;  // Of the constants that were rearranged.
  std::map<std::pair<std::string, Permutation>, std::string> transposes_;
};

}  // namespace layerscope::tflite
