#include "target/placement.h"

#include <algorithm>

#include "model/cost.h"

namespace layerscope {
namespace {

std::vector<Subgraph> subgraphs_of_layers(const std::vector<Layer>& layers) {
  std::map<int64_t, Subgraph> by_id;
  for (const Layer& layer : layers) {
    if (!layer.subgraph) continue;
    const int64_t id = *layer.subgraph;
    Subgraph& subgraph =
        by_id.try_emplace(id, Subgraph{id, "subgraph_" + std::to_string(id), layer.bits}).first->second;
    if (subgraph.bits != layer.bits) subgraph.bits.reset();
    if (layer.macs) subgraph.macs = subgraph.macs.value_or(0) + *layer.macs;
    ++subgraph.layers;
  }
  std::vector<Subgraph> subgraphs;
  subgraphs.reserve(by_id.size());
  for (const auto& [id, subgraph] : by_id) subgraphs.push_back(subgraph);
  return subgraphs;
}

// Counts the reference's nodes, each once however many layers it was split into.
Acceleration acceleration_of_nodes(const std::vector<Layer>& layers, const Graph& reference, const ValueInfos* values) {
  std::map<std::string, bool> accelerated;
  for (const Layer& layer : layers) {
    if (!layer.placement) continue;
    for (const std::string& node : layer.nodes) {
      accelerated.try_emplace(node, true).first->second &= layer.placement == placement::accelerator;
    }
  }
  const Topology topology(reference);
  Acceleration acceleration;
  double macs = 0;
  double accelerated_macs = 0;
  for (const Node& node : reference.nodes) {
    const auto found = accelerated.find(node.name);
    if (found == accelerated.end()) continue;
    const double cost = values == nullptr ? 0 : static_cast<double>(node_cost(node, topology, *values).macs);
    ++acceleration.nodes;
    macs += cost;
    if (!found->second) continue;
    ++acceleration.accelerated_nodes;
    accelerated_macs += cost;
  }
  if (macs > 0) acceleration.mac_share = accelerated_macs / macs;
  return acceleration;
}

}  // namespace

void number_subgraphs(std::span<Layer> layers) {
  int64_t subgraph = 0;
  bool is_open = false;
  for (Layer& layer : layers) {
    if (layer.placement == placement::accelerator) {
      layer.subgraph = subgraph;
      is_open = true;
    } else if (layer.placement && std::exchange(is_open, false)) {
      ++subgraph;
    }
  }
}

void summarize_placement(Deployment& deployment, const DeploymentRequest& request) {
  const std::vector<Layer>& layers = deployment.layers;
  deployment.subgraphs = subgraphs_of_layers(layers);
  Acceleration acceleration;
  if (request.reference != nullptr) {
    acceleration = acceleration_of_nodes(layers, *request.reference, request.values);
  } else {
    acceleration.nodes = std::ranges::count_if(layers, [](const Layer& layer) { return layer.placement.has_value(); });
    acceleration.accelerated_nodes =
        std::ranges::count_if(layers, [](const Layer& layer) { return layer.placement == placement::accelerator; });
  }
  if (acceleration.nodes > 0) deployment.acceleration = acceleration;
}

}  // namespace layerscope
