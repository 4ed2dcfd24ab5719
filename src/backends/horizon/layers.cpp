#include "backends/horizon/layers.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "base/text.h"
#include "model/topology.h"

namespace layerscope::horizon {
namespace {

std::string cell_of(const TableRow& row, const std::string& heading) {
  return row.contains(heading) ? row.at(heading) : "";
}

Layer layer_of_row(const TableRow& row) {
  Layer layer{.name = cell_of(row, "Node"), .type = cell_of(row, "Type")};
  const std::string on = cell_of(row, "ON");
  if (on == "BPU" || on == "CPU") layer.placement = on == "BPU" ? placement::accelerator : placement::cpu;
  if (const std::string id = cell_of(row, "Subgraph"); glob_match("id(*)", id))
    layer.subgraph = parse_int(id.substr(3, id.size() - 4));
  const std::string types = cell_of(row, "DataType") + cell_of(row, "In/Out DataType");
  if (types.starts_with("int")) layer.bits = parse_int(types.substr(0, types.find('/')).substr(3));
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

// The compiler cuts the start off long names, and adds words to those of nodes that it rewrites: "/MatMul_gemm".
const Node* find_source_node(const std::map<std::string, const Node*>& nodes, std::string name) {
  const bool shortened = name.starts_with("...");
  if (shortened) name.erase(0, 3);
  for (size_t cut = name.size(); cut != std::string::npos && cut > 0; cut = name.rfind('_', cut - 1)) {
    const std::string_view added = std::string_view(name).substr(cut);
    // "_1" makes it another node, and "_output_0" a tensor that an inserted node is named after.
    if (added.starts_with("_output") || (added.size() > 1 && parse_int(added.substr(1, 1)))) return nullptr;
    if (added.starts_with("_reshape") || added.starts_with("_transpose")) return nullptr;  // Inserted around the node.
    const std::string stem = name.substr(0, cut);
    if (nodes.contains(stem) && !shortened) return nodes.at(stem);
    if (!shortened) continue;
    const auto ends_so = [&](const auto& entry) { return entry.first.ends_with(stem); };
    const auto matches = std::ranges::count_if(nodes, ends_so);
    if (matches > 0) return matches == 1 ? std::ranges::find_if(nodes, ends_so)->second : nullptr;
  }
  return nullptr;
}

using LayerOfNode = std::map<const Node*, size_t>;

// Nodes without a row were fused: an activation into the layer before it, anything else into its only reader.
void adopt_fused_nodes(const Graph& reference, const Topology& topology, LayerOfNode& layer_of) {
  for (const Node& node : reference.nodes) {
    const bool follows = node.op == "Relu" || node.op == "Clip" || node.op == "BatchNormalization";
    const auto before = layer_of.find(topology.producer(node.input(0)));
    if (follows && before != layer_of.end() && topology.sole_consumer(node.input(0)) != nullptr)
      layer_of.try_emplace(&node, before->second);
  }
  for (const Node& node : reference.nodes | std::views::reverse) {
    if (node.outputs.size() != 1 || makes_constants(node, topology)) continue;
    const auto after = layer_of.find(topology.sole_consumer(node.outputs.front()));
    if (after != layer_of.end()) layer_of.try_emplace(&node, after->second);
  }
}

void link_to_reference(Deployment& deployment, const Graph& reference) {
  std::map<std::string, const Node*> nodes;
  for (const Node& node : reference.nodes) nodes.emplace(node.label(), &node);
  LayerOfNode layer_of;
  for (size_t i = 0; i < deployment.layers.size(); ++i) {
    if (const Node* node = find_source_node(nodes, deployment.layers[i].name)) layer_of.try_emplace(node, i);
  }
  if (layer_of.empty()) {
    deployment.notes.gap("No node in the Horizon log has a name from this model. Is the log from another one?");
    return;
  }
  const Topology topology(reference);
  adopt_fused_nodes(reference, topology, layer_of);
  Acceleration acceleration;
  for (const Node& node : reference.nodes) {
    if (makes_constants(node, topology)) continue;
    ++acceleration.nodes;
    if (!layer_of.contains(&node)) continue;
    Layer& layer = deployment.layers[layer_of.at(&node)];
    layer.nodes.push_back(node.name);
    if (!node.outputs.empty()) layer.tensor = node.outputs.front();
    if (layer.placement == placement::accelerator) ++acceleration.accelerated_nodes;
  }
  deployment.acceleration = acceleration;
}

void add_subgraphs(Deployment& deployment) {
  std::map<int64_t, Subgraph> subgraphs;
  Acceleration acceleration;
  for (const Layer& layer : deployment.layers) {
    ++acceleration.nodes;
    if (layer.placement != placement::accelerator) continue;
    ++acceleration.accelerated_nodes;
    if (!layer.subgraph) continue;
    Subgraph& subgraph =
        subgraphs
            .try_emplace(*layer.subgraph,
                         Subgraph{*layer.subgraph, fmt::format("subgraph_{}", *layer.subgraph), layer.bits})
            .first->second;
    if (subgraph.bits != layer.bits) subgraph.bits.reset();
    ++subgraph.layers;
  }
  for (const auto& [id, subgraph] : subgraphs) deployment.subgraphs.push_back(subgraph);
  deployment.acceleration = acceleration;
}

void add_speed(Deployment& deployment, const MapperLog& log) {
  if (log.speeds.empty()) return;
  Timing total{.source = time_source::compiler_estimate, .time_us = 0};
  std::vector<std::string> parts;
  for (const auto& [id, speed] : log.speeds) {
    *total.time_us += speed.latency_us;
    if (speed.ddr_bytes) total.memory_bytes["DDR"] += *speed.ddr_bytes;
    parts.push_back(fmt::format("subgraph {}: {:.1f} us", id, speed.latency_us));
  }
  deployment.totals.push_back(total);
  deployment.notes.gap("The compiler estimates time only for whole BPU subgraphs ({}); nodes on the CPU come on top.",
                       join(parts, ", "));
}

void note_vendor_figures(Deployment& deployment, const MapperLog& log) {
  std::vector<std::string> cosines;
  for (const TableRow& row : log.outputs)
    cosines.push_back(cell_of(row, "Node") + " " + cell_of(row, "Cosine Similarity"));
  if (!cosines.empty()) deployment.notes.fact("The vendor's cosine at the outputs: {}.", join(cosines, ", "));
  if (std::ranges::any_of(log.nodes, [](const TableRow& row) { return row.contains("Cosine Similarity"); })) {
    deployment.notes.gap(
        "A layer's vendor_cosine includes the error of all layers before it, and its threshold is a calibration range, "
        "not a pass mark.");
  }
  if (log.cut_short) deployment.notes.gap("The Horizon log ends with its node table, which may be incomplete.");
}

}  // namespace

Deployment make_deployment(const MapperLog& log, const std::vector<ModelTensor>& model_info, const Graph* reference) {
  Deployment deployment;
  if (log.march) deployment.device = "Horizon BPU " + *log.march;
  for (const TableRow& row : log.nodes) deployment.layers.push_back(layer_of_row(row));
  if (!log.nodes.empty()) {
    add_subgraphs(deployment);
    if (reference != nullptr) link_to_reference(deployment, *reference);
  } else {
    for (const ModelTensor& tensor : model_info) deployment.layers.push_back(layer_of_model_tensor(tensor));
  }
  std::set<std::string> names;
  for (Layer& layer : deployment.layers) {
    const std::string name = layer.name;
    for (int copy = 2; !names.insert(layer.name).second; ++copy) layer.name = fmt::format("{} ({})", name, copy);
  }
  add_speed(deployment, log);
  note_vendor_figures(deployment, log);
  return deployment;
}

}  // namespace layerscope::horizon
