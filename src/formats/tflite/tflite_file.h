#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/io.h"
#include "model/network.h"

namespace layerscope {

// A tensor as the file has it, and so as LiteRT would dump it.
struct TfliteTensor {
  size_t index = 0;
  std::string name_in_file;
  std::string name;  // In the network.
  DType dtype = DType::undefined;
  Shape shape;
  std::optional<Encoding> encoding;
  bool is_constant = false;
};

struct TfliteOperator {
  std::string name;  // Its type and its position, as in "CONV_2D_3".
  std::string type;
  std::vector<size_t> inputs;  // Indices of tensors, without omitted ones.
  std::vector<size_t> outputs;
  std::vector<std::string> nodes;  // The network's nodes that compute it.
};

// A .tflite file in ONNX's operators. Inputs and outputs keep the file's layout, and are real values where the file has
// codes. Images between them are channels first.
struct TfliteModel {
  Network network;
  std::vector<TfliteTensor> tensors;
  std::vector<TfliteOperator> operators;
};

// How to compute a layer that has integer weights and float inputs.
enum class HybridLayers {
  as_litert,  // Its input is rounded to 8 bits, with a scale found for each sample or row.
  in_float,
};

TfliteModel load_tflite(const Path& path, HybridLayers hybrid = HybridLayers::as_litert);
// `bytes` must be aligned as an allocation is.
TfliteModel parse_tflite(std::string_view bytes, const std::string& origin,
                         HybridLayers hybrid = HybridLayers::as_litert);
// The nodes that a file's operators with this builtin code became.
std::vector<std::string> nodes_of_tflite_operator(const Graph& graph, int64_t code);
// By its first bytes or its extension, so a damaged model still counts.
bool is_meant_as_tflite(const Path& path);

}  // namespace layerscope
