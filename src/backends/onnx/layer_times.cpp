#include "backends/onnx/layer_times.h"

#include <algorithm>
#include <cmath>

#include <set>
#include "base/error.h"
#include "model/cost.h"

namespace layerscope {
namespace {

constexpr const char* layout_layer = "(layout changes)";

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Another program that takes the core for a moment makes one run many times as long, which a mean would show.
Timing summarize(const char* side, const ProfiledModel& model, std::vector<double> times_us) {
  constexpr double deviations_per_median_distance = 1.4826;  // For a normal distribution.
  const double median = median_of(times_us);
  for (double& time : times_us) time = std::abs(time - median);
  return {.source = time_source::measured,
          .side = side,
          .time_us = median,
          .spread_us = deviations_per_median_distance * median_of(times_us),
          .runs = std::ssize(times_us),
          .on_host = !model.provider};
}

// Gives each node the layer of the nearest tensor in `ends` at or after it; failing that, of the node before it.
std::unordered_map<const Node*, size_t> assign_layers(const Graph& graph, const std::map<std::string, size_t>& ends) {
  const Topology topology(graph);
  std::unordered_map<const Node*, size_t> layers;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const std::string& output : node->outputs) {
      if (ends.contains(output)) layers.emplace(&*node, ends.at(output));
      for (const Node* reader : topology.consumers(output)) {
        if (layers.contains(reader)) layers.emplace(&*node, layers.at(reader));
      }
    }
  }
  for (const Node& node : graph.nodes) {
    if (const Node* before = topology.producer(node.input(0)); layers.contains(before)) {
      layers.emplace(&node, layers.at(before));
    }
  }
  return layers;
}

class LayerTable {
 public:
  explicit LayerTable(const DeploymentRequest& request) : reference_(request.reference), topology_(*reference_) {
    std::map<std::string, std::string> target_tensors;
    for (const auto& [theirs, region] : request.regions) target_tensors[region.tensor] = theirs;
    for (const Node& node : reference_->nodes) {
      for (const std::string& output : node.outputs) {
        if (!target_tensors.contains(output) || topology_.is_constant(output)) continue;
        if (layers_.empty() || !reference_ends_.contains(node.outputs.front())) layers_.push_back({.tensor = output});
        reference_ends_[output] = target_ends_[target_tensors.at(output)] = layers_.size() - 1;
      }
    }
    const auto layer_of = assign_layers(*reference_, reference_ends_);
    for (const Node& node : reference_->nodes) {
      if (layer_of.contains(&node) && !makes_constants(node, topology_)) add_node(node, layer_of, *request.values);
    }
    layers_.push_back({.name = layout_layer, .type = "layout"});
  }

  void add_times(const char* side, const ProfiledModel& model, const KernelProfile& profile) {
    const Graph& graph = *model.graph;
    const Topology topology(graph);
    std::set<size_t> in_float;
    const auto layer_of = assign_layers(graph, &graph == reference_ ? reference_ends_ : target_ends_);
    std::map<size_t, std::vector<double>> times;
    std::map<size_t, double> conversions;
    for (const Kernel& kernel : profile.kernels) {
      const size_t layer = layer_of.contains(kernel.source) ? layer_of.at(kernel.source) : stray_layer(kernel);
      times[layer].resize(kernel.times_us.size());
      std::ranges::transform(times[layer], kernel.times_us, times[layer].begin(), std::plus{});
      if (kernel.is_conversion) conversions[layer] += median_of(kernel.times_us);
      if (is(kernel.op, trait::product) && !is(kernel.op, trait::holds_codes | trait::sums_integers) &&
          is(kernel.source, trait::plain_product) && is(topology.producer(kernel.source->input(0)), trait::decodes))
        in_float.insert(layer);
    }
    for (const auto& [layer, runs] : times) {
      layers_[layer].times.push_back(summarize(side, model, runs));
      layers_[layer].times.back().in_float = in_float.contains(layer);
      if (conversions.contains(layer)) layers_[layer].times.back().conversion_us = conversions.at(layer);
    }
  }

  std::vector<Layer> take() {
    std::erase_if(layers_, [](const Layer& layer) { return layer.nodes.empty() && layer.times.empty(); });
    return std::move(layers_);
  }

 private:
  void add_node(const Node& node, const std::unordered_map<const Node*, size_t>& layer_of, const ValueInfos& values) {
    Layer& layer = layers_[layer_of.at(&node)];
    const NodeCost cost = node_cost(node, topology_, values);
    if (layer.nodes.empty()) layer.name = node.name;
    if (layer.nodes.empty() || (cost.macs > 0 && layer.macs == 0)) layer.type = node.op;
    layer.nodes.push_back(node.name);
    layer.macs = layer.macs.value_or(0) + cost.macs;
    layer.parameters = layer.parameters.value_or(0) + cost.parameters;
    if (values.contains(*layer.tensor)) layer.shape = values.at(*layer.tensor).shape;
    for (const std::string& name : tensors_read(node)) {
      const Node* producer = topology_.producer(name);
      if (!layer_of.contains(producer) || topology_.is_constant(name)) continue;
      const std::string& source = layers_[layer_of.at(producer)].name;
      if (source != layer.name && std::ranges::count(layer.inputs, source) == 0) layer.inputs.push_back(source);
    }
  }

  // A kernel that belongs to no layer is still shown.
  size_t stray_layer(const Kernel& kernel) {
    const std::string name = changes_layout(kernel.op) ? layout_layer : "(" + kernel.name + ")";
    const auto found =
        std::find_if(layers_.rbegin(), layers_.rend(), [&](const Layer& layer) { return layer.name == name; });
    if (found != layers_.rend()) return static_cast<size_t>(layers_.rend() - found - 1);
    layers_.push_back({.name = name, .type = kernel.op});
    return layers_.size() - 1;
  }

  const Graph* reference_;
  Topology topology_;
  std::vector<Layer> layers_;
  std::map<std::string, size_t> reference_ends_;
  std::map<std::string, size_t> target_ends_;
};

// A layer without a kernel on either side ran inside the kernel that feeds it.
void merge_fused_layers(std::vector<Layer>& layers) {
  static const NameSet fusable = {"Relu", "Clip", "LeakyRelu", "Sigmoid", "HardSigmoid", "Tanh", "BatchNormalization",
                                  "Add",  "Mul"};
  std::unordered_map<std::string, size_t> hosts;
  std::vector<Layer> merged;
  for (Layer& layer : layers) {
    for (std::string& input : layer.inputs) {
      if (hosts.contains(input)) input = merged[hosts.at(input)].name;
    }
    const bool fused = layer.times.empty() && layer.inputs.size() == 1 && fusable.contains(layer.type) &&
                       hosts.contains(layer.inputs.front()) && !merged[hosts.at(layer.inputs.front())].times.empty();
    const size_t place = hosts[layer.name] = fused ? hosts.at(layer.inputs.front()) : merged.size();
    if (!fused) {
      merged.push_back(std::move(layer));
      continue;
    }
    Layer& host = merged[place];
    host.nodes.insert(host.nodes.end(), layer.nodes.begin(), layer.nodes.end());
    host.tensor = layer.tensor;
    host.parameters = host.parameters.value_or(0) + layer.parameters.value_or(0);
  }
  layers = std::move(merged);
}

}  // namespace

Deployment time_layers(const DeploymentRequest& request, const TensorMap& reference_inputs, const ProfiledModel& target,
                       std::optional<Session>& target_session) {
  LayerTable table(request);
  Deployment deployment;
  const auto measure = [&](const char* side, const ProfiledModel& model) {
    try {
      KernelProfile profile = profile_kernels(model);
      table.add_times(side, model, profile);
      if (!profile.totals_us.empty()) deployment.totals.push_back(summarize(side, model, profile.totals_us));
      if (profile.pieces > 1) {
        deployment.notes.fact("The {} is large, so it was timed in {} pieces. No kernel is fused across a cut.", side,
                              profile.pieces);
      }
      if (&model == &target) target_session = std::move(profile.session);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      deployment.notes.gap("the {} could not be timed: {}", side, error.what());
    }
  };
  if (request.timing) {
    measure("reference", {request.reference, reference_inputs});
    measure("target", target);
  }
  deployment.layers = table.take();
  if (request.timing) merge_fused_layers(deployment.layers);
  return deployment;
}

}  // namespace layerscope
