#include "fix/exports.h"

#include <algorithm>

#include "fix/branches.h"
#include "fix/editor.h"
#include "model/edits.h"
#include "result/repair.h"

namespace layerscope {
namespace {

using Renaming = std::unordered_map<std::string, std::string>;

bool is_compensated(const Edit& edit) {
  return edit.kind == change_kind::rounding || edit.kind == change_kind::bias_correction;
}

bool needs_float_model(const Edit& edit) {
  return is_compensated(edit) || edit.kind == change_kind::mask || edit.kind == change_kind::equalisation ||
         edit.kind == change_kind::smoothing;
}

// A name that is wanted twice stays as it is. Whatever else has a wanted name makes way.
Renaming without_clashes(const Renaming& wanted, const std::vector<std::string>& present, const NameSet& fixed,
                         NameMaker& names) {
  Renaming renaming;
  NameSet taken = fixed;
  for (const std::string& name : present) {
    if (wanted.contains(name) && !fixed.contains(name) && taken.insert(wanted.at(name)).second)
      renaming[name] = wanted.at(name);
  }
  for (const std::string& name : present) {
    if (!renaming.contains(name) && !fixed.contains(name) && taken.contains(name)) renaming[name] = names.fresh(name);
  }
  return renaming;
}

void take_reference_names(Graph& graph, const EditableModel& model, const Renaming& tensors) {
  NameMaker names(graph);
  NameSet ports = {""};
  for (const auto* list : {&graph.inputs, &graph.outputs}) {
    for (const ValueInfo& port : *list) ports.insert(port.name);
  }
  std::vector<std::string> node_names;
  std::vector<std::string> tensor_names;
  for (const auto& [name, values] : graph.constants) tensor_names.push_back(name);
  for (const Node& node : graph.nodes) {
    node_names.push_back(node.name);
    tensor_names.insert(tensor_names.end(), node.outputs.begin(), node.outputs.end());
  }
  const Renaming of_nodes = without_clashes({model.node_names.begin(), model.node_names.end()}, node_names, {}, names);
  const Renaming of_tensors = without_clashes(tensors, tensor_names, ports, names);
  const auto renamed = [](const Renaming& renaming, const std::string& name) {
    return renaming.contains(name) ? renaming.at(name) : name;
  };
  for (Node& node : graph.nodes) {
    node.name = renamed(of_nodes, node.name);
    node.name_in_file.reset();
    rename_reads(node, of_tensors);
    for (std::string& output : node.outputs) output = renamed(of_tensors, output);
  }
  for (const auto& [name, values] : std::exchange(graph.constants, {}))
    graph.constants[renamed(of_tensors, name)] = values;
  graph.constant_inputs.clear();
}

}  // namespace

std::vector<ExportedChange> exported_changes(const EditableModel& model, const Edits& edits) {
  const Edits all = with_settled(model, edits);
  std::vector<ExportedChange> changes;
  for (const auto& [index, edit] : all) {
    const Site& site = model.sites[index];
    ExportedChange change{
        edit.kind, site.weight.has_value(), edit.precision == Precision::float32, site.tensor, site.node, site.layer};
    change.in_float_model = site.made && needs_float_model(*site.made);
    change.by_extremes = site.made && site.made->kind == change_kind::calibration;
    if (site.activation) {
      change.encoding = edit.encoding;
      change.symmetric = model.scales != Scales::asymmetric && edit.encoding && edit.encoding->range().first < 0;
      for (const Rounding& rounding : site.activation->roundings) {
        if (rounding.tensor) change.encoded.push_back(*rounding.tensor);
      }
      for (const NodeInput& reader : site.activation->readers)
        change.readers.emplace_back(model.in_reference(reader.node), reader.slot);
    } else {
      change.encoded = {site.tensor};
      change.encoding = edited_weights(model, all, index).encoding;
      change.symmetric =
          edit.rule.scales != Scales::asymmetric || (change.encoding && !change.encoding->is_per_tensor());
      change.readers = {{site.node, site.weight.value().input.slot}};
    }
    changes.push_back(std::move(change));
  }
  return changes;
}

std::optional<Graph> repaired_float_model(const EditableModel& model, const Edits& edits) {
  const auto is_repaired = [](const Site& site) { return site.made && needs_float_model(*site.made); };
  if (!model.is_restructured && std::ranges::none_of(model.sites, is_repaired)) return std::nullopt;
  Edits floats = all_in_float(model);
  for (auto& [index, edit] : floats) {
    const std::optional<Edit>& made = model.sites[index].made;
    if (made && is_compensated(*made) && !edits.contains(index))
      std::tie(edit.values, edit.bias) = std::tie(made->values, made->bias);
  }
  Graph graph = graph_with_encoders(model, floats);
  NameSet encoders;
  for (const Site& site : model.sites) {
    for (size_t i = 0; site.activation && i < site.activation->roundings.size(); ++i)
      encoders.insert(site.activation->roundings[i].encoder);
  }
  Renaming tensors;
  const NodeIndex nodes(graph);
  for (const Site& site : model.sites) {
    if (const Node* reader = site.weight ? nodes.find(site.weight->input.node) : nullptr)
      tensors.emplace(reader->input(site.weight->input.slot), site.tensor);
    for (size_t i = 0; site.activation && i < site.activation->roundings.size(); ++i) {
      const Rounding& rounding = site.activation->roundings[i];
      const Node* encoder = nodes.find(rounding.encoder);
      if (encoder != nullptr && rounding.tensor)
        tensors.emplace(is(encoder, trait::passes) ? encoder->input(0) : rounding.codes, *rounding.tensor);
    }
  }
  bypass_identities(graph, encoders);
  // Names are how its nodes find their branches.
  if (!graph.branching) take_reference_names(graph, model, tensors);
  // Converters refuse operator sets that they do not know, used or not.
  std::erase_if(graph.opsets, [&](const auto& entry) {
    const auto may_use = [&](const Node& node) { return node.domain == entry.first || nested_node_count(node) > 0; };
    return !entry.first.empty() && std::ranges::none_of(graph.nodes, may_use);
  });
  return with_all_branches(std::move(graph));
}

}  // namespace layerscope
