#include "hardware/partition.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "hardware/fusion.h"
#include "hardware/support.h"

namespace layerscope {
namespace {

using Refusals = std::map<const Node*, CpuReason>;

Refusals refused_nodes(const ModelView& model, const DeviceProfile& profile, const PlacementRules& rules) {
  Refusals refusals;
  for (const Node& node : model.graph().nodes) {
    const auto denied =
        std::ranges::find_if(rules.denied, [&](const auto& selector) { return selects(selector, node); });
    if (denied != rules.denied.end()) {
      refusals[&node] = {Fallback::asked_for, fmt::format("it matches '{}' in the deny list", *denied)};
    } else if (auto reason = refusal(node, model, profile)) {
      refusals[&node] = {profile.accelerator ? Fallback::refused : Fallback::no_accelerator, std::move(*reason)};
    }
  }
  return refusals;
}

void choose_precision(PlacedLayer& layer, const DeviceProfile& profile, const PlacementRules& rules) {
  layer.precision = rules.precision;
  for (const auto& rule : rules.overrides) {
    if (std::ranges::any_of(layer.nodes, [&](const Node* node) { return selects(rule.first, *node); })) {
      layer.precision = rule.second;
    }
  }
  if (layer.precision == Precision::float32 && !(profile.accelerator && profile.accelerator->macs_per_cycle.fp32)) {
    layer.refusal = {Fallback::asked_for,
                     fmt::format("it is kept in float, which the accelerator of {} does not have", profile.name)};
  }
  const std::string& op = layer.nodes.front()->op;
  const std::optional<int64_t> most = profile.operators.contains(op) ? profile.operators.at(op).max_bits : std::nullopt;
  if (most && !layer.refusal && bit_width(layer.precision) > *most) {
    layer.refusal = {Fallback::refused, fmt::format("{} on {}: it has {} bits at most", op, profile.name, *most)};
    layer.precision = Precision::float32;
  }
}

void list_operands(PlacedLayer& layer, const ModelView& model) {
  NameSet seen;
  for (const Node* node : layer.nodes) {
    for (const std::string& input : model.data_inputs(*node)) {
      if (seen.insert(input).second) layer.inputs.push_back(input);
    }
    seen.insert(node->outputs.begin(), node->outputs.end());
  }
  for (const std::string& output : layer.nodes.back()->outputs) {
    if (!output.empty()) layer.outputs.push_back(output);
  }
}

// Work alternates between the CPU, in even turns, and the accelerator. Each layer takes the earliest turn it can, and
// each of the accelerator's turns is a subgraph.
void schedule_subgraphs(Partition& parts) {
  std::vector<int64_t> turns;
  for (PlacedLayer& layer : parts.layers) {
    int64_t turn = 0;
    for (const std::string& input : layer.inputs) {
      const auto producer = parts.producers.find(input);
      if (producer != parts.producers.end()) turn = std::max(turn, turns.at(producer->second));
    }
    if ((turn % 2 == 0) != layer.refusal.has_value()) ++turn;
    turns.push_back(turn);
    if (!layer.refusal) layer.subgraph = turn / 2;
  }
}

void choose_tensor_precisions(Partition& parts, const ModelView& model) {
  for (const PlacedLayer& layer : parts.layers) {
    if (layer.precision == Precision::float32) continue;
    for (const std::string& input : layer.inputs) {
      const auto producer = parts.producers.find(input);
      const bool is_set =
          producer != parts.producers.end() && parts.layers[producer->second].precision != Precision::float32;
      if (is_set || model.dtype(input) != DType::f32) continue;
      Precision& precision = parts.tensors.try_emplace(input, layer.precision).first->second;
      precision = std::max(precision, layer.precision);
    }
    for (const std::string& output : layer.outputs) {
      if (model.dtype(output) == DType::f32) parts.tensors[output] = layer.precision;
    }
  }
}

}  // namespace

bool selects(const std::string& selector, const Node& node) {
  constexpr std::string_view by_type = "type:";
  if (selector.starts_with(by_type)) return glob_match(to_lower(selector.substr(by_type.size())), to_lower(node.op));
  const auto matches = [&](const std::string& name) { return glob_match(selector, name); };
  return matches(node.name) || matches(node.label()) || std::ranges::any_of(node.outputs, matches);
}

Partition partition(const ModelView& model, const DeviceProfile& profile, const PlacementRules& rules) {
  const Refusals refusals = refused_nodes(model, profile, rules);
  std::set<const Node*> placed;
  const auto is_free = [&](const Node& node) { return !refusals.contains(&node) && !placed.contains(&node); };
  Partition parts;
  for (const Node& node : model.graph().nodes) {
    if (placed.contains(&node) || model.is_static(node)) continue;
    PlacedLayer layer;
    if (const auto refused = refusals.find(&node); refused != refusals.end()) {
      layer.nodes = {&node};
      layer.refusal = refused->second;
    } else {
      layer.nodes = fuse_from(node, model, is_free);
      choose_precision(layer, profile, rules);
    }
    placed.insert(layer.nodes.begin(), layer.nodes.end());
    list_operands(layer, model);
    for (const std::string& output : layer.outputs) parts.producers[output] = parts.layers.size();
    parts.layers.push_back(std::move(layer));
  }
  schedule_subgraphs(parts);
  choose_tensor_precisions(parts, model);
  return parts;
}

}  // namespace layerscope
