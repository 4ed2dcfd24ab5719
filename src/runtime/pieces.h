#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/graph.h"

// ONNX Runtime loads a long graph in quadratic time, and may hold all of a graph's weights decoded or packed at once.
// So a large model runs as pieces, one after the other.
namespace layerscope {

struct Piece {
  // Its outputs are the model's that it makes, and what later pieces read. Inputs from earlier pieces have no type yet.
  Graph graph;
  // Further inputs, each with the function that makes it.
  std::map<std::string, std::function<Tensor()>> weights;
  std::vector<std::string> last_read;  // The inputs that nothing needs after it.

  void set_input_types(const ValueInfos& known);
};

enum class Kernels : uint8_t { plain, fused };

// A model that is not large is its only piece. Every node must be needed for the outputs.
std::vector<Piece> cut_into_pieces(Graph model, Kernels kernels);

// Hands over the pieces for fused kernels in turn, so that only one need be loaded at a time. `run` gets a piece and
// how many there are, and adds its outputs to each of `samples`, which begin as the model's inputs.
void run_fused_pieces(Graph model, std::span<TensorMap> samples, const std::function<void(const Graph&, size_t)>& run);

}  // namespace layerscope
