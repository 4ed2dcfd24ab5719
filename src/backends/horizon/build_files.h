#pragma once

// The JSON files in the working folder of `hb_mapper makertbin`. `origin` names the file in messages.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/horizon/mapper_log.h"
#include "tensor/shape.h"

namespace layerscope::horizon {

// A node of the model as it was calibrated.
struct CalibratedNode {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::optional<double>> thresholds;  // For each input that is rounded with one scale.
  std::string cosine;
};
// <prefix>_quant_info.json, in graph order.
std::vector<CalibratedNode> parse_quant_info(std::string_view text, const std::string& origin);

// The float model's name for a tensor, whose rounded form the toolchain calls "X_calibrated".
std::string unrounded_name(const std::string& tensor);

// The compiler's estimate for one layer. Computing overlaps with loading and storing.
struct LayerEstimate {
  std::string name;
  std::optional<int64_t> macs;
  std::optional<Shape> shape;  // NHWC.
  std::string aligned_shape;
  double compute_us = 0;
  double load_store_us = 0;
  std::string active_period;
};

struct SubgraphEstimate {
  SubgraphSpeed speed;
  std::vector<LayerEstimate> layers;  // Only from a build with `debug: true`.
};
// <graph>_subgraph_N.json.
SubgraphEstimate parse_subgraph_estimate(std::string_view text, const std::string& origin);

}  // namespace layerscope::horizon
