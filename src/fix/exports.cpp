#include "fix/exports.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "result/repair.h"

namespace layerscope {
namespace {

constexpr const char* simulation_notice =
    "# From layerscope fix. The gain was measured in simulation, until you rerun it on the device.\n";

// JSON's strings are YAML's too.
std::string yaml_string(const std::string& text) { return dump_json(Json(text)); }

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
}

// Qualcomm's codes are unsigned, with real = (code + offset) * scale.
Json qualcomm_entries(const std::optional<Encoding>& encoding, bool symmetric) {
  Json entries = Json::array();
  if (!encoding) entries.push_back({{"bitwidth", 32}, {"dtype", "float"}});
  for (size_t i = 0; encoding && i < encoding->scale.size(); ++i) {
    const auto [lowest, highest] = encoding->range(i);
    entries.push_back({{"bitwidth", bit_width(encoding->dtype)},
                       {"dtype", "int"},
                       {"is_symmetric", symmetric ? "True" : "False"},
                       {"min", lowest},
                       {"max", highest},
                       {"scale", encoding->scale[i]},
                       {"offset", std::llround(lowest / encoding->scale[i])}});
  }
  return entries;
}

std::string qualcomm_overrides(const EditableModel& model, const Edits& edits) {
  Json activations = Json::object();
  Json parameters = Json::object();
  for (const auto& [index, edit] : edits) {
    const Site& site = model.sites[index];
    if (site.weight && edit.kind != change_kind::bias_correction) {
      parameters[site.tensor] =
          qualcomm_entries(edited_weights(model, edits, index).encoding, edit.rule.scales != Scales::asymmetric);
    }
    if (!site.activation) continue;
    const bool symmetric = model.scales != Scales::asymmetric && edit.encoding && edit.encoding->range().first < 0;
    for (const Rounding& rounding : site.activation->roundings) {
      if (rounding.tensor) activations[*rounding.tensor] = qualcomm_entries(edit.encoding, symmetric);
    }
  }
  return dump_json({{"version", "0.6.1"}, {"activation_encodings", activations}, {"param_encodings", parameters}}, 2) +
         "\n";
}

// The nodes that must run in float: those that make a float tensor, or have float weights.
std::vector<std::string> float_nodes(const EditableModel& model, const Edits& edits) {
  std::vector<std::string> nodes;
  for (const auto& [index, edit] : edits) {
    if (edit.precision == Precision::float32) add_once(nodes, model.sites[index].node);
  }
  return nodes;
}

// These two converters choose ranges and roundings themselves, and take only precisions.
std::string left_out_notice(const EditableModel& model, const Edits& edits) {
  std::string text;
  for (const auto& [index, edit] : edits) {
    if (edit.kind == change_kind::sixteen_bits || edit.kind == change_kind::to_float) continue;
    text += "#   " + edit.kind + ": " + yaml_string(model.sites[index].tensor) + "\n";
  }
  return text.empty() ? text : "# This format cannot hold these changes, which are only in fixed.onnx:\n" + text;
}

std::string tidl_options(const EditableModel& model, const Edits& edits) {
  std::vector<std::string> features;
  std::vector<std::string> parameters;
  for (const auto& [index, edit] : edits) {
    const Site& site = model.sites[index];
    if (edit.kind == change_kind::sixteen_bits) add_once(site.weight ? parameters : features, site.layer);
  }
  std::string options;
  for (const auto& [key, names] : {std::pair("advanced_options:output_feature_16bit_names_list", features),
                                   std::pair("advanced_options:params_16bit_names_list", parameters),
                                   std::pair("deny_list:layer_name", float_nodes(model, edits))}) {
    if (!names.empty()) options += "\n    " + std::string(key) + ": " + yaml_string(join(names, ","));
  }
  return simulation_notice + left_out_notice(model, edits) +
         "session:\n  runtime_options:" + (options.empty() ? " {}" : options) + "\n";
}

std::string horizon_node_info(const EditableModel& model, const Edits& edits) {
  Json nodes = Json::object();
  const auto widen = [&](const std::string& node, const char* key) {
    if (node.empty()) return;
    nodes[node]["ON"] = "BPU";
    nodes[node][key] = "int16";
  };
  for (const auto& [index, edit] : edits) {
    const Site& site = model.sites[index];
    if (edit.kind == change_kind::sixteen_bits) widen(site.node, site.weight ? "InputType" : "OutputType");
  }
  for (const Product& product : model.products) {
    const bool is_raised = product.input.site && edits.contains(*product.input.site) &&
                           edits.at(*product.input.site).kind == change_kind::sixteen_bits;
    if (is_raised && !(nodes.contains(product.node) && nodes[product.node].contains("InputType")))
      widen(product.node, "InputType0");
  }
  for (const std::string& node : float_nodes(model, edits)) nodes[node] = {{"ON", "CPU"}};
  std::string entries;
  for (const auto& node : nodes.items()) {
    std::vector<std::string> members;
    for (const auto& member : node.value().items())
      members.push_back(yaml_string(member.key()) + ": " + dump_json(member.value()));
    entries += "\n    " + yaml_string(node.key()) + ": {" + join(members, ", ") + "}";
  }
  return simulation_notice + left_out_notice(model, edits) +
         "model_parameters:\n  node_info:" + (entries.empty() ? " {}" : entries) + "\n";
}

}  // namespace

std::map<std::string, std::string> vendor_exports(const EditableModel& model, const Edits& edits) {
  return {{"qualcomm_overrides.json", qualcomm_overrides(model, edits)},
          {"tidl_options.yaml", tidl_options(model, edits)},
          {"horizon_node_info.yaml", horizon_node_info(model, edits)}};
}

}  // namespace layerscope
