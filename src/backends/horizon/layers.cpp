#include "backends/horizon/layers.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backends/horizon/source_nodes.h"
#include "base/text.h"
#include "model/operators.h"
#include "model/topology.h"
#include "target/placement.h"

namespace layerscope::horizon {
namespace {

Layer layer_of_row(const TableRow& row) {
  Layer layer{.name = cell_of(row, "Node"), .type = cell_of(row, "Type")};
  const std::string on = cell_of(row, "ON");
  if (on == "BPU" || on == "CPU") layer.placement = on == "BPU" ? placement::accelerator : placement::cpu;
  if (const std::string id = cell_of(row, "Subgraph"); glob_match("id(*)", id))
    layer.subgraph = parse_int(id.substr(3, id.size() - 4));
  const std::string types = cell_of(row, "DataType") + cell_of(row, "In/Out DataType");
  layer.bits = input_bits(row);
  for (const auto& [key, value] : {std::pair{"vendor_cosine", cell_of(row, "Cosine Similarity")},
                                   {"threshold", cell_of(row, "Threshold")},
                                   {"data_type", types}}) {
    if (!value.empty()) layer.attributes[key] = value;
  }
  return layer;
}

Layer layer_of_model_tensor(const ModelTensor& tensor) {
  Layer layer{.name = tensor.name,
              .type = tensor.is_output ? "output" : "input",
              .shape = tensor.valid_shape,
              .encoding = tensor.encoding};
  layer.attributes = {{"aligned_shape", to_string(tensor.aligned_shape)}, {"data_type", tensor.type}};
  if (!tensor.layout.empty()) layer.attributes["layout"] = tensor.layout;
  return layer;
}

// Those that round an input begin a layer; the others are fused into one.
void add_calibrated_nodes(Deployment& deployment, const Build& build) {
  for (const CalibratedNode& node : build.nodes) {
    const bool is_fused =
        is(node.type, trait::clamps | trait::adds) && std::ranges::count(node.thresholds, std::optional<double>()) > 0;
    if (is_fused) continue;
    Layer& layer = deployment.layers.emplace_back(Layer{.name = node.name, .type = node.type});
    if (!node.cosine.empty()) layer.attributes["vendor_cosine"] = node.cosine;
    if (!node.thresholds.empty() && node.thresholds[0])
      layer.attributes["threshold"] = fmt::format("{:g}", *node.thresholds[0]);
  }
}

void add_estimate(Layer& layer, const LayerEstimate& estimate, int64_t subgraph) {
  layer.placement = placement::accelerator;
  layer.subgraph = subgraph;
  layer.shape = estimate.shape;
  layer.macs = estimate.macs;
  layer.times = {
      {.source = time_source::compiler_estimate, .time_us = std::max(estimate.compute_us, estimate.load_store_us)}};
  if (estimate.load_store_us > estimate.compute_us) layer.times[0].spill = Spill{.level = "DDR"};
  layer.attributes.insert({{"compute_us", fmt::format("{:.2f}", estimate.compute_us)},
                           {"load_store_us", fmt::format("{:.2f}", estimate.load_store_us)},
                           {"active_period", estimate.active_period},
                           {"aligned_shape", estimate.aligned_shape}});
}

// What the compiler inserted, such as a change of layout, becomes a layer after the one that it timed before.
void add_estimates(std::vector<Layer>& layers, const Build& build) {
  for (const auto& [id, subgraph] : build.subgraphs) {
    size_t next = std::ranges::find(layers, id, &Layer::subgraph) - layers.begin();
    for (const LayerEstimate& estimate : subgraph.layers) {
      // A convolution with an activation in it is "<name>-conv".
      auto layer = std::ranges::find_if(layers, [&](const Layer& other) {
        return other.times.empty() &&
               (is_logged_as(estimate.name, other.name) || estimate.name == other.name + "-conv");
      });
      if (layer == layers.end()) {
        const bool converts = estimate.name.find("_LayoutConvert") != std::string::npos;
        layer = layers.insert(layers.begin() + next,
                              {.name = estimate.name, .type = converts ? "LayoutConvert" : "inserted"});
      }
      layer->name = estimate.name == layer->name + "-conv" ? layer->name : estimate.name;
      add_estimate(*layer, estimate, id);
      next = layer - layers.begin() + 1;
    }
  }
}

// A threshold is that of a node's input, so a layer's own encoding is what its readers take.
void add_encodings_and_inputs(std::vector<Layer>& layers, const Graph& model, const Build& build) {
  std::map<std::string, const Layer*> layer_of;
  for (Layer& layer : layers) {
    for (const std::string& node : layer.nodes) layer_of[node] = &layer;
    for (const char* ending : {"", "_calibrated"}) {
      const auto found = build.encodings.find(layer.tensor.value_or("") + ending);
      if (found != build.encodings.end()) layer.encoding = found->second;
    }
  }
  const Topology topology(model);
  for (const Node& node : model.nodes) {
    for (const std::string& input : node.inputs) {
      const Node* producer = topology.producer(input);
      if (producer == nullptr || !layer_of.contains(node.name) || !layer_of.contains(producer->name)) continue;
      Layer& layer = layers[layer_of.at(node.name) - layers.data()];
      const std::string& from = layer_of.at(producer->name)->name;
      if (from != layer.name && std::ranges::count(layer.inputs, from) == 0) layer.inputs.push_back(from);
    }
  }
}

void add_speed(Deployment& deployment, const Build& build) {
  std::map<int64_t, SubgraphSpeed> speeds = build.log.speeds;
  for (const auto& [id, subgraph] : build.subgraphs) speeds[id] = subgraph.speed;
  if (speeds.empty()) return;
  Timing total{.source = time_source::compiler_estimate, .time_us = 0};
  std::vector<std::string> parts;
  for (const auto& [id, speed] : speeds) {
    *total.time_us += speed.latency_us;
    if (speed.ddr_bytes) total.memory_bytes["DDR"] += *speed.ddr_bytes;
    parts.push_back(fmt::format("subgraph {}: {:.1f} us", id, speed.latency_us));
  }
  deployment.totals.push_back(total);
  const bool times_layers =
      std::ranges::any_of(deployment.layers, [](const Layer& layer) { return !layer.times.empty(); });
  deployment.notes.gap("The compiler's estimate covers the BPU ({}); nodes on the CPU come on top. {}",
                       join(parts, ", "),
                       times_layers ? "A layer's time is the longer of its computing and its loading and storing. "
                                      "Layers overlap, so their times do not add up to the total."
                                    : "For each layer's time, build with `debug: true` and give the working folder.");
}

void note_vendor_figures(Deployment& deployment, const MapperLog& log, const Graph* reference) {
  // With `layer_out_dump`, the table goes on with every dumped tensor.
  std::vector<std::string> cosines;
  for (const TableRow& row : log.outputs) {
    const std::string name = cell_of(row, "Node");
    const bool is_helper = name != unrounded_name(name) || (reference != nullptr && !reference->is_output(name));
    if (!is_helper) cosines.push_back(name + " " + cell_of(row, "Cosine Similarity"));
  }
  if (!cosines.empty()) deployment.notes.fact("The vendor's cosine at the outputs: {}.", join(cosines, ", "));
  if (std::ranges::any_of(log.nodes, [](const TableRow& row) { return row.contains("Cosine Similarity"); })) {
    deployment.notes.gap(
        "A layer's vendor_cosine includes the error of all layers before it, and its threshold is the calibration "
        "range of its input, "
        "not a pass mark.");
  }
  if (log.cut_short) deployment.notes.gap("The Horizon log ends with its node table, which may be incomplete.");
}

}  // namespace

Deployment make_deployment(const Build& build, const DeploymentRequest& request) {
  Deployment deployment;
  if (build.log.march) deployment.device = "Horizon BPU " + *build.log.march;
  if (build.log.version) deployment.compiler = "hb_mapper " + *build.log.version;
  for (const TableRow& row : build.log.nodes) deployment.layers.push_back(layer_of_row(row));
  if (deployment.layers.empty()) add_calibrated_nodes(deployment, build);
  add_estimates(deployment.layers, build);
  const Graph calibrated = calibrated_graph(build.nodes);
  const Graph& model = request.reference != nullptr ? *request.reference : calibrated;
  if (deployment.layers.empty()) {
    for (const ModelTensor& tensor : build.model_info) deployment.layers.push_back(layer_of_model_tensor(tensor));
  } else if (!model.nodes.empty()) {
    link_layers(deployment, model, build);
  }
  std::set<std::string> names;
  for (Layer& layer : deployment.layers) {
    const std::string name = layer.name;
    for (int copy = 2; !names.insert(layer.name).second; ++copy) layer.name = fmt::format("{} ({})", name, copy);
  }
  add_encodings_and_inputs(deployment.layers, model, build);
  summarize_placement(deployment, {.reference = model.nodes.empty() ? nullptr : &model, .values = request.values});
  add_speed(deployment, build);
  note_vendor_figures(deployment, build.log, request.reference);
  return deployment;
}

}  // namespace layerscope::horizon
