#include "backends/horizon/source_nodes.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "model/operators.h"
#include "model/topology.h"

namespace layerscope::horizon {
namespace {

using LayerOfNode = std::map<const Node*, size_t>;

std::vector<const Node*> nodes_logged_as(const Graph& model, std::string_view logged) {
  std::vector<const Node*> nodes;
  for (const Node& node : model.nodes) {
    if (is_logged_as(node.name, logged)) nodes.push_back(&node);
  }
  return nodes;
}

// Shortened names repeat. The table is in graph order, so as many rows as nodes pair off in turn.
void link_by_name(Deployment& deployment, const Graph& model, LayerOfNode& layer_of) {
  std::map<std::string, std::vector<size_t>> namesakes;
  for (size_t i = 0; i < deployment.layers.size(); ++i) namesakes[deployment.layers[i].name].push_back(i);
  size_t by_order = 0;
  for (const auto& [name, layers] : namesakes) {
    std::vector<const Node*> nodes = nodes_logged_as(model, name);
    // Only a name that is longer than its cut form is cut.
    std::erase_if(nodes, [&](const Node* node) { return name != node->name && node->name.size() <= name.size(); });
    if (nodes.size() != layers.size() && (nodes.size() != 1 || name.starts_with("..."))) continue;
    for (size_t i = 0; i < nodes.size(); ++i) layer_of.try_emplace(nodes[i], layers[i]);
    if (nodes.size() > 1) by_order += nodes.size();
  }
  if (by_order == 0) return;
  deployment.notes.guess(
      "{} of the log have the same shortened name as others, and were linked by their order. The "
      "build's *_quant_info.json has the whole names.",
      count_of(by_order, "row"));
}

// The compiler adds words to the name of a node that it rewrites: "/MatMul_gemm".
const Node* rewritten_node(const Graph& model, const std::string& name) {
  for (size_t cut = name.rfind('_'); cut != std::string::npos && cut > 0; cut = name.rfind('_', cut - 1)) {
    const std::string_view added = std::string_view(name).substr(cut);
    // "_1" makes it another node, and "_output_0" a tensor that an inserted node is named after.
    if (added.starts_with("_output") || parse_int(added.substr(1, 1))) return nullptr;
    if (added.starts_with("_reshape") || added.starts_with("_transpose") || added.starts_with("_LayoutConvert"))
      return nullptr;
    const std::vector<const Node*> nodes = nodes_logged_as(model, name.substr(0, cut));
    if (!nodes.empty()) return nodes.size() == 1 ? nodes[0] : nullptr;
  }
  return nullptr;
}

void link_rewritten(const Deployment& deployment, const Graph& model, const Topology& topology, const Build& build,
                    LayerOfNode& layer_of) {
  std::vector<bool> linked(deployment.layers.size());
  for (const auto& [node, layer] : layer_of) linked[layer] = true;
  const auto link = [&](const Node* node, size_t layer) {
    if (node != nullptr && !linked[layer]) linked[layer] = layer_of.try_emplace(node, layer).second;
  };
  for (size_t i = 0; i < linked.size(); ++i) {
    if (!linked[i]) link(rewritten_node(model, deployment.layers[i].name), i);
  }
  // A node that has no name, or that was merged with its like, is known by what it makes or else by what it reads.
  for (size_t i = 0; i < linked.size(); ++i) {
    const auto own = std::ranges::find(build.nodes, deployment.layers[i].name, &CalibratedNode::name);
    if (own == build.nodes.end() || own->outputs.empty() || own->inputs.empty()) continue;
    link(topology.producer(own->outputs[0]), i);
    for (const Node* reader : topology.consumers(unrounded_name(own->inputs[0]))) {
      if (reader->op == own->type) link(reader, i);
    }
  }
}

// Nodes without a row were fused: an activation or a residual sum into the layer before it, anything else into its
// only reader, unless that is on the CPU.
void adopt_fused_nodes(const std::vector<Layer>& layers, const Graph& model, const Topology& topology,
                       const Build& build, LayerOfNode& layer_of) {
  for (const Node& node : model.nodes) {
    if (!is(node, trait::clamps | trait::scales_channels | trait::adds)) continue;
    for (const std::string& input : node.inputs) {
      const auto before = layer_of.find(topology.producer(input));
      const bool is_stored = is(node, trait::adds) && (!is(topology.producer(input), trait::product) ||
                                                       build.encodings.contains(input + "_calibrated"));
      if (before != layer_of.end() && topology.sole_consumer(input) != nullptr && !is_stored) {
        layer_of.try_emplace(&node, before->second);
      }
    }
  }
  for (const Node& node : model.nodes | std::views::reverse) {
    if (node.outputs.size() != 1 || makes_constants(node, topology)) continue;
    const auto after = layer_of.find(topology.sole_consumer(node.outputs.front()));
    if (after != layer_of.end() && layers[after->second].placement != placement::cpu)
      layer_of.try_emplace(&node, after->second);
  }
}

}  // namespace

void link_layers(Deployment& deployment, const Graph& model, const Build& build) {
  const Topology topology(model);
  LayerOfNode layer_of;
  link_by_name(deployment, model, layer_of);
  link_rewritten(deployment, model, topology, build, layer_of);
  if (layer_of.empty()) {
    deployment.notes.gap("No node in Horizon's files has a name from this model. Are they from another one?");
    return;
  }
  adopt_fused_nodes(deployment.layers, model, topology, build, layer_of);
  std::vector<std::string> unplaced;
  for (const Node& node : model.nodes) {
    if (makes_constants(node, topology)) continue;
    if (!layer_of.contains(&node)) {
      unplaced.push_back(node.name);
      continue;
    }
    Layer& layer = deployment.layers[layer_of.at(&node)];
    layer.nodes.push_back(node.name);
    if (!node.outputs.empty()) layer.tensor = node.outputs.front();
  }
  if (unplaced.empty()) return;
  deployment.notes.gap("Horizon's files have no layer for {}, which count as neither BPU nor CPU: {}.",
                       count_of(unplaced.size(), "node"), list_some(unplaced));
}

Graph calibrated_graph(const std::vector<CalibratedNode>& nodes) {
  Graph graph;
  NameSet made;
  for (const CalibratedNode& listed : nodes) {
    Node& node = graph.nodes.emplace_back();
    node.name = listed.name;
    node.op = listed.type;
    node.outputs = listed.outputs;
    // The file does not mark the constants. A node without any computed input reads the model's.
    for (const std::string& input : listed.inputs) {
      if (made.contains(unrounded_name(input))) node.inputs.push_back(unrounded_name(input));
    }
    if (node.inputs.empty() && !listed.inputs.empty()) {
      node.inputs = {unrounded_name(listed.inputs[0])};
      graph.inputs.push_back({node.inputs[0]});
      made.insert(node.inputs[0]);
    }
    made.insert(node.outputs.begin(), node.outputs.end());
  }
  return graph;
}

}  // namespace layerscope::horizon
