#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hardware/profile.h"
#include "model/view.h"
#include "result/deployment.h"

namespace layerscope {

// A selector is "type:OPERATOR", or the name of a node or of its output. Both may hold * and ?.
bool selects(const std::string& selector, const Node& node);

// What the user asks for, beyond the profile.
struct PlacementRules {
  Precision precision = Precision::int8;
  std::vector<std::pair<std::string, Precision>> overrides;  // By selector; the last match wins.
  std::vector<std::string> denied;                           // Selectors of nodes that stay on the CPU.
};

struct CpuReason {
  Fallback kind = Fallback::refused;
  std::string reason;
};

// Nodes that run as one. It points into the model's graph.
struct PlacedLayer {
  std::vector<const Node*> nodes;
  std::vector<std::string> inputs;  // Without static ones.
  std::vector<std::string> outputs;
  Precision precision = Precision::float32;
  std::optional<CpuReason> refusal;  // Set for a layer on the CPU.
  std::optional<int64_t> subgraph;   // Set for a layer on the accelerator.
};

struct Partition {
  std::vector<PlacedLayer> layers;  // Each after those that it reads. Static nodes belong to none.
  // How the accelerator holds each float32 tensor that it reads or writes: as the layer that makes it does, or, for
  // one that comes from outside, as its widest reader.
  std::map<std::string, Precision> tensors;
  std::map<std::string, size_t> producers;  // For each layer's output, the layer's index.
};

// Fuses the nodes into layers, and groups the accelerator's into as few subgraphs as the CPU's layers allow.
Partition partition(const ModelView& model, const DeviceProfile& profile, const PlacementRules& rules);

}  // namespace layerscope
