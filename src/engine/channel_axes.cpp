#include "engine/channel_axes.h"

#include <algorithm>

#include "model/topology.h"

namespace layerscope {
namespace {

bool is_channels_first(const std::string& op) {
  return op.find("Conv") != std::string::npos || op.ends_with("Pool") || op == "BatchNormalization" ||
         op == "InstanceNormalization" || op == "GroupNormalization";
}

bool is_channels_last(const std::string& op) {
  return op.find("MatMul") != std::string::npos || op.ends_with("Gemm") || op.ends_with("LayerNormalization") ||
         op == "LSTM" || op == "GRU" || op == "RNN";
}

}  // namespace

std::map<std::string, int64_t> channel_axes(const Graph& graph, const ValueInfos& values) {
  std::map<std::string, int64_t> axes;
  const Topology topology(graph);
  const auto rank_of = [&](const std::string& name) {
    const auto found = values.find(name);
    return found != values.end() && found->second.shape ? std::ssize(*found->second.shape) : 0;
  };
  const auto assign = [&](const std::string& name, const Node* producer) {
    const int64_t rank = rank_of(name);
    if (rank < 2) return;
    const std::string op = producer != nullptr ? producer->op : "";
    const std::string& source = producer != nullptr ? producer->input(0) : op;
    const bool read_by_convolution =
        std::ranges::any_of(topology.consumers(name), [](const Node* reader) { return is_channels_first(reader->op); });
    int64_t& axis = axes[name] = rank >= 4 ? 1 : rank - 1;
    if (is_channels_first(op) || read_by_convolution) {
      axis = 1;
    } else if (is_channels_last(op)) {
      axis = rank - 1;
    } else if (axes.contains(source) && rank_of(source) == rank && op != "Reshape") {
      const auto order = producer->get<Permutation>("perm", {});
      const auto moved = std::ranges::find(order, axes.at(source));
      axis = moved != order.end() ? moved - order.begin() : axes.at(source);
    }
  };
  for (const ValueInfo& input : graph.inputs) assign(input.name, nullptr);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) assign(output, &node);
  }
  return axes;
}

}  // namespace layerscope
