#include "backends/onnx/provider_placement.h"

#include <fmt/format.h>

#include "model/topology.h"
#include "runtime/exact.h"
#include "runtime/provider.h"
#include "target/placement.h"

namespace layerscope {
namespace {

// By node name: the provider's partition, or nothing for the CPU.
using NodePartitions = std::map<std::string, std::optional<int64_t>>;

NodePartitions index_partitions(const std::vector<NodeGroup>& partitions) {
  NodePartitions index;
  int64_t count = 0;
  for (const NodeGroup& partition : partitions) {
    const std::optional<int64_t> id = partition.on_cpu ? std::nullopt : std::optional(count++);
    for (const std::string& node : partition.nodes) {
      index[node] = id;
      // A node that is rebuilt for another layout gets this ending.
      index.try_emplace(node.substr(0, node.find("_token_")), id);
    }
  }
  return index;
}

// The node that does the work behind a tensor: before its rounding, and before an activation that was optimised away.
const Node* working_node(const Topology& topology, const NodePartitions& index, const std::string& tensor) {
  const Node* node = topology.producer(tensor);
  if (node == nullptr) node = topology.producer(name_in_file(tensor));
  const auto is_passed = [&](const Node& each) {
    const bool is_activation = each.op == "Relu" || each.op == "Clip";
    return each.op.ends_with("uantizeLinear") || (is_activation && !index.contains(each.name));
  };
  while (node != nullptr && is_passed(*node)) node = topology.producer(node->input(0));
  return node;
}

}  // namespace

void add_provider_placement(Deployment& deployment, const DeploymentRequest& request, const Graph& model,
                            const Provider& provider) {
  const NodePartitions index = index_partitions(deployed_node_groups(model, provider));
  const Topology topology(model);
  std::map<std::string, std::string> target_tensors;
  for (const auto& [theirs, region] : request.regions) target_tensors[region.tensor] = theirs;
  for (Layer& layer : deployment.layers) {
    if (!layer.tensor) continue;
    const Node* node = working_node(topology, index, target_tensors[*layer.tensor]);
    const auto found = node == nullptr ? index.end() : index.find(node->name);
    if (found == index.end()) continue;
    layer.subgraph = found->second;
    layer.placement = layer.subgraph ? placement::accelerator : placement::cpu;
    if (!layer.subgraph) layer.reason = "the provider did not take it";
  }
  deployment.device = provider.library.filename().string();
  summarize_placement(deployment, request);
  if (request.timing) {
    deployment.notes.gap(
        "{} is timed by whole partitions, on this machine. If it emulates a chip "
        "here, its times say nothing about that chip.",
        *deployment.device);
  }
}

}  // namespace layerscope
