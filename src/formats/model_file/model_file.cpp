#include "formats/model_file/model_file.h"

#include "formats/onnx/onnx_file.h"
#include "formats/tflite/tflite_file.h"
#include "model/network.h"

namespace layerscope {

Graph load_model(const Path& path, HybridLayers hybrid) {
  if (!is_tflite_model(path)) return load_onnx(path);
  Network network = load_tflite(path, hybrid).network;
  for (const ValueInfo& input : network.graph.inputs) {
    const auto encoding = network.tensors.find(input.name);
    if (encoding == network.tensors.end() || !encoding->second.is_affine()) continue;
    const auto [low, high] = encoding->second.range();
    network.graph.notes.fact("{}: its input '{}' takes real values, from {:.4g} to {:.4g}, and not the file's {} codes",
                             path.string(), input.name, low, high, to_string(encoding->second.dtype));
  }
  Graph graph = lower(network);
  graph.sha256 = network.graph.sha256;
  return graph;
}

bool is_tflite_model(const Path& path) { return is_meant_as_tflite(path) && !looks_like_onnx(path); }

std::optional<Graph> load_unrounded(const Path& path) {
  if (!is_tflite_model(path)) return std::nullopt;
  Network network = load_tflite(path, HybridLayers::in_float).network;
  if (network.tensors.empty()) return std::nullopt;
  network.graph.notes.gap(
      "{} is quantized already, so it was compared with itself without the rounding of its activations. To see what "
      "rounding the weights cost too, give the float model first.",
      path.string());
  return std::move(network.graph);
}

bool looks_like_model(const Path& path) { return looks_like_onnx(path) || is_meant_as_tflite(path); }

}  // namespace layerscope
