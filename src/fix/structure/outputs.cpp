// Repairs at the end of a model, where values become float in any case.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "fix/structure/repairs.h"
#include "result/repair.h"

namespace layerscope {
namespace {

// A part gets a range of its own if that has steps at most this wide, against those of the whole.
constexpr double most_step_left = 0.7;
// A head may weigh a few bins, as YOLO's does. A product with more weights is a layer of the network.
constexpr int64_t most_head_weights = 64;

bool computes(const Node& node) { return !converts(&node) && !moves_codes(node) && !is(node, trait::reads_shape); }

// The nodes from which only such nodes as `belongs` accepts lead to the outputs.
NameSet last_nodes(const Graph& graph, const std::function<bool(const Node&)>& belongs) {
  const Topology topology(graph);
  NameSet last;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto ends_there = [&](const std::string& output) {
      return std::ranges::all_of(topology.consumers(output), [&](const Node* reader) {
        return last.contains(reader->name) || is(reader, trait::reads_shape);
      });
    };
    if (belongs(*node) && std::ranges::all_of(node->outputs, ends_there)) last.insert(node->name);
  }
  return last;
}

bool allows_float(const RepairScope& scope) { return !scope.rules.converter_finds_ranges(); }

}  // namespace

std::optional<Restructuring> separate_joined_outputs(const RepairScope& scope) {
  const EditableModel& model = scope.model;
  const NameSet last = last_nodes(model.folded, [](const Node& node) { return !computes(node); });
  NameSet joins;
  for (const Node& node : model.folded.nodes) {
    if (is(node, trait::joins) && last.contains(node.name)) joins.insert(node.name);
  }
  Edits edits;
  std::vector<size_t> wholes;
  std::vector<size_t> parts;
  for (size_t index = 0; index < model.sites.size() && allows_float(scope); ++index) {
    const Site& site = model.sites[index];
    if (!site.activation || !has_plain_codes(site)) continue;
    if (joins.contains(site.activation->maker)) {
      edits[wholes.emplace_back(index)] = float_edit();
    } else if (std::ranges::any_of(site.activation->readers,
                                   [&](const NodeInput& reader) { return joins.contains(reader.node); })) {
      parts.push_back(index);
    }
  }
  if (wholes.empty()) return std::nullopt;
  const double headroom = headroom_for(scope.samples.indices.size());
  for (const auto& [index, seen] : scope.ranges(parts)) {
    const Site& site = model.sites[index];
    const Edit edit =
        range_edit(model, index, {seen.min * headroom, seen.max * headroom}, site.precision(), change_kind::range);
    if (edit.encoding.value().scale[0] > most_step_left * site.encoding.scale[0]) continue;
    edits[index] = edit;
    wholes.push_back(index);
  }
  return Restructuring{settled(model, edits), change_kind::separate_scales, wholes,
                       "Its parts keep scales of their own, and are joined in float."};
}

std::optional<Restructuring> leave_head_in_float(const RepairScope& scope) {
  const EditableModel& model = scope.model;
  if (!allows_float(scope) || scope.rules.widest != Precision::float32) return std::nullopt;
  NameSet layers;
  for (const Product& product : model.products) {
    const bool is_small = product.weights && model.sites[*product.weights].weight &&
                          model.sites[*product.weights].elements <= most_head_weights;
    if (!is_small) layers.insert(product.target_node);
  }
  NameSet head = last_nodes(model.folded,
                            [&](const Node& node) { return !layers.contains(node.name) && bodies_of(node).empty(); });
  // What follows a layer without a rounding between is part of that layer.
  const Topology topology(model.folded);
  const SiteIndex sites(model);
  NameSet fused = layers;
  size_t nodes = 0;
  for (const Node& node : model.folded.nodes) {
    const auto is_fused = [&](const std::string& input) {
      return topology.producer(input) != nullptr && fused.contains(topology.producer(input)->name);
    };
    if (!sites.of(&node) && !is(node, trait::reads_shape) && std::ranges::any_of(node.inputs, is_fused))
      fused.insert(node.name);
    if (fused.contains(node.name)) head.erase(node.name);
    nodes += head.contains(node.name) && computes(node) ? 1 : 0;
  }
  if (layers.empty() || nodes == 0) return std::nullopt;
  Edits edits;
  std::vector<size_t> changed;
  std::vector<size_t> constants;
  for (size_t index = 0; index < model.sites.size(); ++index) {
    const Site& site = model.sites[index];
    if (!site.encoding.is_affine() ||
        !head.contains(site.activation ? site.activation->maker : site.weight.value().input.node))
      continue;
    edits[index] = float_edit();
    (site.activation ? changed : constants).push_back(index);
  }
  if (changed.empty()) return std::nullopt;
  changed.insert(changed.end(), constants.begin(), constants.end());
  return Restructuring{settled(model, edits), change_kind::float_head, changed,
                       fmt::format("From here on, the {} behind the last layers stay{} in float.",
                                   count_of(nodes, "node"), nodes == 1 ? "s" : "")};
}

}  // namespace layerscope
