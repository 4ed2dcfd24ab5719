#include "backends/qualcomm/layers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "backends/qualcomm/names.h"
#include "model/topology.h"
#include "target/placement.h"

namespace layerscope::qualcomm {
namespace {

Timing measured_timing(const std::vector<double>& microseconds, const std::vector<double>& cycles, bool averaged) {
  Timing timing{.source = time_source::measured};
  if (!cycles.empty()) timing.cycles = mean_of(cycles);
  if (!microseconds.empty()) timing.time_us = mean_of(microseconds);
  if (averaged) return timing;
  timing.runs = static_cast<int64_t>(std::max(microseconds.size(), cycles.size()));
  if (timing.time_us && microseconds.size() > 1) {
    double squares = 0;
    for (const double time : microseconds) squares += std::pow(time - *timing.time_us, 2);
    timing.spread_us = std::sqrt(squares / static_cast<double>(microseconds.size() - 1));
  }
  return timing;
}

std::vector<Layer> layers_of_ops(const Network& network) {
  std::vector<Layer> layers;
  std::map<std::string, std::string> producers;
  for (const NetOp& op : network.ops) {
    Layer layer{.name = op.name, .type = op.type, .id = op.id, .macs = op.macs, .parameters = op.parameters};
    layer.attributes = op.attributes;
    for (const std::string& input : op.inputs) {
      if (producers.contains(input)) layer.inputs.push_back(producers[input]);
    }
    if (const NetTensor* result = op.outputs.empty() ? nullptr : network.find(op.outputs.front())) {
      layer.shape = result->shape;
      layer.encoding = result->encoding;
      if (result->dtype) layer.bits = bit_width(*result->dtype);
    }
    for (const std::string& output : op.outputs) producers[output] = op.name;
    layers.push_back(std::move(layer));
  }
  return layers;
}

std::optional<std::string> placement_of(const ProfiledLayer& row, const Network& network) {
  const auto ran_on = [&](const char* library) { return network.command.find(library) != std::string::npos; };
  if (row.runtime == "CPU" || ran_on("QnnCpu")) return placement::cpu;
  if (!row.runtime.empty() || row.counts_cycles() || ran_on("QnnGpu")) return placement::accelerator;
  return std::nullopt;
}

// A backend may split one op into several rows, which add up.
void add_time(Layer& layer, const ProfiledLayer& row, bool averaged) {
  const Timing timing =
      row.counts_cycles() ? measured_timing({}, row.times, averaged) : measured_timing(row.times, {}, averaged);
  if (!row.runtime.empty()) layer.attributes["runtime"] = row.runtime;
  if (layer.times.empty()) {
    layer.times.push_back(timing);
    return;
  }
  Timing& sum = layer.times.front();
  if (timing.cycles) sum.cycles = sum.cycles.value_or(0) + *timing.cycles;
  if (timing.time_us) sum.time_us = sum.time_us.value_or(0) + *timing.time_us;
  sum.spread_us.reset();
}

// Rows that name no op, such as HTP's "Input" and "Output", become layers of their own after the ops.
void add_profile(Deployment& deployment, const Network& network, const Profile& profile) {
  std::vector<Layer>& layers = deployment.layers;
  NameIndex ops;
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < layers.size(); ++i) {
    ops.add(layers[i].name);
    positions.try_emplace(layers[i].name, i);
  }
  const bool has_names = std::ranges::any_of(profile.layers, [](const auto& row) { return !row.label.empty(); });
  const bool by_order = !has_names && profile.layers.size() == layers.size();
  if (!has_names && !profile.layers.empty() && !layers.empty()) {
    deployment.notes.guess("{}", by_order ? "The profile has no names, so its rows were given to the layers in order."
                                          : "The profile has no names and another number of rows than the graph has "
                                            "layers, so its rows are listed apart.");
  }
  for (size_t i = 0; i < profile.layers.size(); ++i) {
    const ProfiledLayer& row = profile.layers[i];
    std::string name = row.label.empty() ? fmt::format("layer {}", row.id.value_or(0)) : row.op_name();
    name = by_order ? layers[i].name : ops.find(name).value_or(name);
    const auto [position, is_new] = positions.try_emplace(name, layers.size());
    if (is_new) layers.push_back({.name = name, .id = network.ops.empty() ? row.id : std::nullopt});
    Layer& layer = layers[position->second];
    layer.placement = placement_of(row, network);
    add_time(layer, row, profile.averaged);
  }
}

// Finds the reference's nodes behind each layer: the one that it is named after, and those fused into it.
class SourceFinder {
 public:
  SourceFinder(const Graph& reference, const std::map<std::string, Region>& regions)
      : topology_(reference), regions_(regions) {
    for (const Node& node : reference.nodes) {
      node_names_.add(node.name);
      nodes_[node.name] = &node;
      for (const std::string& output : node.outputs) tensor_names_.add(output);
    }
  }

  void attribute(std::vector<Layer>& layers, const Network& network) {
    std::vector<std::vector<std::string>> results(layers.size());
    for (size_t i = 0; i < layers.size(); ++i) {
      if (const Node* node = namesake(layers[i].name)) named_.insert(node);
      if (i < network.ops.size()) results[i] = source_tensors(network.ops[i]);
      ends_.insert(results[i].begin(), results[i].end());
    }
    for (size_t i = 0; i < layers.size(); ++i) {
      if (!results[i].empty()) layers[i].tensor = results[i].front();
      for (const Node* node : nodes_behind(results[i], namesake(layers[i].name))) {
        layers[i].nodes.push_back(node->name);
        if (i >= network.ops.size()) layers[i].type = node->op;
      }
    }
  }

 private:
  const Node* namesake(const std::string& layer) const {
    for (std::optional<std::string> name = layer; name; name = without_added_suffix(*name)) {
      if (const std::optional<std::string> found = node_names_.find(*name)) return nodes_.at(*found);
    }
    return nullptr;
  }

  std::vector<std::string> source_tensors(const NetOp& op) const {
    std::vector<std::string> tensors;
    for (const std::string& output : op.outputs) {
      const auto region = regions_.find(output);
      const auto tensor = region != regions_.end() ? region->second.tensor : tensor_names_.find(output);
      if (tensor) tensors.push_back(*tensor);
    }
    return tensors;
  }

  // In graph order. The walk stops where another layer ends, and at nodes after which other layers are named.
  std::set<const Node*> nodes_behind(const std::vector<std::string>& results, const Node* own) const {
    std::set<const Node*> found;
    std::vector<const Node*> pending;
    const auto visit = [&](const Node* node) {
      if (node != nullptr && found.insert(node).second) pending.push_back(node);
    };
    for (const std::string& result : results) visit(topology_.producer(result));
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      for (const std::string& input : node->inputs) {
        const Node* producer = topology_.producer(input);
        const bool belongs_elsewhere = ends_.contains(input) || (producer != own && named_.contains(producer));
        if (!belongs_elsewhere && !topology_.is_constant(input)) visit(producer);
      }
    }
    if (found.empty() && own != nullptr) found.insert(own);
    return found;
  }

  Topology topology_;
  const std::map<std::string, Region>& regions_;
  NameIndex node_names_;
  NameIndex tensor_names_;
  std::map<std::string, const Node*> nodes_;
  std::set<std::string> ends_;
  std::set<const Node*> named_;
};

}  // namespace

Deployment describe_layers(const Network& network, const Profile& profile, const DeploymentRequest& request) {
  Deployment deployment{.layers = layers_of_ops(network)};
  if (request.timing) {
    deployment.notes = profile.notes;
    add_profile(deployment, network, profile);
    // The SDK hands each unbroken run of ops to the accelerator as one subnet.
    number_subgraphs(
        std::span(deployment.layers).first(network.ops.empty() ? deployment.layers.size() : network.ops.size()));
    if (!profile.total_us.empty() || !profile.total_cycles.empty()) {
      deployment.totals.push_back(measured_timing(profile.total_us, profile.total_cycles, profile.averaged));
    }
    if (profile.averaged && !profile.layers.empty()) {
      deployment.notes.fact("The times are the profiler's own averages, which include the cold first inference.");
    }
  }
  if (request.reference != nullptr)
    SourceFinder(*request.reference, request.regions).attribute(deployment.layers, network);
  summarize_placement(deployment, request);
  return deployment;
}

TargetTensor as_target_tensor(const NetTensor& tensor, std::optional<DType> stored) {
  return {.name = tensor.name,
          .aliases = tensor.source_names,
          .dtype = stored,
          .shape = tensor.shape,
          .permutation = tensor.to_source,
          .encoding = tensor.encoding};
}

}  // namespace layerscope::qualcomm
