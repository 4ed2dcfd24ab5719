#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/tidl/artifacts.h"

namespace layerscope::tidl {

// What one of a subgraph's layers stands for in the source model.
struct LayerSource {
  std::optional<std::string> tensor;  // Several layers share one where it is converted at the subgraph's border.
  std::vector<size_t> nodes;          // Places in the source graph, rising. Each node has one layer at most.
  bool guessed = false;               // From its type, its size and the order of the layers.
};

// One entry for each layer of `net`. `paired` holds, by layer index, the tensors that traces were found to be.
// `by_order` allows guesses where the layers' names are not the model's.
std::vector<LayerSource> map_layers(const Net& net, const std::vector<SourceNode>& nodes,
                                    const std::map<int64_t, std::string>& paired, bool by_order);

}  // namespace layerscope::tidl
