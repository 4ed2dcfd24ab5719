#pragma once

#include "diagnose/measure/rounding.h"
#include "diagnose/measure/weights.h"

// Rounding that the target does not show: of weights that cannot be read, and of tensors inside a region.
namespace layerscope::diagnosis {

struct Unseen {
  bool weights = false;
  bool tensors = false;
  bool inputs = false;  // The region rounds its inputs again, as dynamic quantization does.
  bool inputs_on_grid = true;
  bool any() const { return weights || tensors || inputs; }
};

Unseen unseen_rounding(const Specimen& specimen, const Rounding& rounding, const std::vector<WeightCheck>& weights);

// The region with its constants, or only its products' weights, rounded symmetrically.
Graph with_rounded_weights(const Specimen& specimen, Graph model, int bits, bool per_channel, bool products_only);

// What 8 bits in every unseen place would do to the region.
struct Trial {
  double error = 0;          // Energy, at the region's end.
  std::string worst_tensor;  // The inner tensor that its own rounding hurts most.
  double worst_share = 0;
};
Trial try_eight_bits(const Specimen& specimen, const Graph& model, const Unseen& unseen, const Rounding& rounding);

// A usual way to round weights that reproduces the target's error.
struct WeightGuess {
  int bits = 8;
  bool per_channel = true;
  std::string weight;
  Series weighted;  // The replay with such weights.
};
std::optional<WeightGuess> guess_weights(const Specimen& specimen, const Rounding& rounding, const ErrorSplit& plain);

}  // namespace layerscope::diagnosis
