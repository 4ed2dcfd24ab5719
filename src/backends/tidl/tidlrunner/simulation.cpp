#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "backends/builtin/options.h"
#include "backends/tidl/tidlrunner/config.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/tflite/tflite_file.h"
#include "hardware/profile.h"
#include "model/topology.h"

namespace layerscope::tidl {
namespace {

// TI's lists name a node or its output.
const Node* node_called(const Graph& model, std::string_view name) {
  const auto found = std::ranges::find_if(model.nodes, [&](const Node& node) {
    return node.label() == name || std::ranges::count(node.outputs, name) > 0;
  });
  return name.empty() || found == model.nodes.end() ? nullptr : &*found;
}

// The nodes on any path from `start` to `end`, or to the outputs if that is null.
std::vector<std::string> nodes_between(const Graph& model, const Node& start, const Node* end) {
  NameSet reached;
  std::vector<const Node*> following;
  for (const Node& node : model.nodes) {
    const auto is_reached = [&](const std::string& input) { return !input.empty() && reached.contains(input); };
    if (&node != &start && std::ranges::none_of(node.inputs, is_reached)) continue;
    reached.insert(node.outputs.begin(), node.outputs.end());
    following.push_back(&node);
  }
  NameSet needed;
  std::vector<std::string> names;
  for (const Node* node : std::views::reverse(following)) {
    const auto is_needed = [&](const std::string& output) { return !output.empty() && needed.contains(output); };
    if (end != nullptr && node != end && std::ranges::none_of(node->outputs, is_needed)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    names.push_back(node->name);
  }
  return names;
}

// Names may hold colons themselves, so each colon is tried as the divider.
std::vector<std::string> nodes_in_range(const Graph& model, const std::string& range) {
  for (size_t colon = range.find(':'); colon != std::string::npos; colon = range.find(':', colon + 1)) {
    const std::string end_name = range.substr(colon + 1);
    const Node* start = node_called(model, range.substr(0, colon));
    const Node* end = node_called(model, end_name);
    if (start != nullptr && (end != nullptr || end_name.empty() || end_name == "None"))
      return nodes_between(model, *start, end);
  }
  const Node* start = node_called(model, range);
  return start != nullptr ? nodes_between(model, *start, nullptr) : std::vector<std::string>{};
}

// In the built-in quantizer's spelling. TI's tools pass over what the model lacks, so this only notes it.
std::vector<std::string> layer_selectors(const LayerList& list, const Graph& model, const char* what, Notes& notes) {
  std::vector<std::string> selectors;
  std::vector<std::string> absent;
  for (const std::string& name : list.names) (node_called(model, name) != nullptr ? selectors : absent).push_back(name);
  for (const std::string& type : list.types) {
    const std::optional<int64_t> code = parse_int(type);  // For a TFLite model, TI takes the operators' numbers.
    const std::vector<std::string> numbered =
        code ? nodes_of_tflite_operator(model, *code) : std::vector<std::string>();
    if (!numbered.empty()) {
      selectors.insert(selectors.end(), numbered.begin(), numbered.end());
    } else if (std::ranges::count(model.nodes, type, &Node::op) > 0) {
      selectors.push_back("type:" + type);
    } else {
      absent.push_back(type);
    }
  }
  for (const std::string& range : list.ranges) {
    const std::vector<std::string> names = nodes_in_range(model, range);
    if (names.empty()) absent.push_back(range);
    selectors.insert(selectors.end(), names.begin(), names.end());
  }
  if (!absent.empty()) notes.gap("The model has nothing to match {} in the {}.", list_some(absent), what);
  return selectors;
}

DeviceProfile profile_of_device(const std::string& device) {
  if (!find_built_in_profile(device)) {
    std::vector<std::string> names = built_in_profile_names();
    std::erase(names, default_profile);
    fail("target_device: found '{}', expected a device that can be simulated: {}", printable(device),
         join(names, ", "));
  }
  return load_profile(device);
}

void choose_scales(const Config& config, const DeviceProfile& profile, Settings& settings, Notes& notes) {
  if (!config.scale_type) return;
  static const std::map<int64_t, std::pair<Scales, Granularity>> scale_types = {
      {0, {Scales::symmetric, Granularity::per_tensor}},
      {1, {Scales::power_of_two, Granularity::per_tensor}},
      {4, {Scales::asymmetric, Granularity::per_channel}}};
  const auto found = scale_types.find(*config.scale_type);
  if (found == scale_types.end() || std::ranges::count(profile.quantization.scales, found->second.first) == 0) {
    notes.gap("quantization_scale_type {} cannot be simulated for {}, so its scales are {}.", *config.scale_type,
              profile.name, to_string(profile.quantization.scales[0]));
    return;
  }
  settings[builtin_option::scales] = {std::string(to_string(found->second.first))};
  settings[builtin_option::weight_scales] = {std::string(to_string(found->second.second))};
}

}  // namespace

Settings simulation_settings(const Config& config, const Graph& model, Notes& notes) {
  const DeviceProfile profile = profile_of_device(config.device);
  Settings settings = {{builtin_option::device_profile, {config.device}}};
  if (!config.offload || !profile.accelerator) {
    settings[builtin_option::deny] = {"*"};
    return settings;
  }
  settings[builtin_option::bits] = {config.bits == 32 ? "float" : std::to_string(config.bits)};
  settings[builtin_option::deny] = layer_selectors(config.denied, model, "deny lists", notes);
  if (config.bits == 8) {
    for (const std::string& name : layer_selectors(config.in_16_bits, model, "16-bit lists", notes)) {
      settings[builtin_option::layer_bits].push_back(name + "=16");
    }
    for (const std::string& name : layer_selectors(config.weights_in_16_bits, model, "16-bit lists", notes)) {
      settings[builtin_option::layer_bits].push_back(name + "=w16");
    }
  }
  choose_scales(config, profile, settings, notes);
  // TI's histogram levels cut off a tensor's outliers, which pays only where steps are coarse.
  settings[builtin_option::calibration_method] = {config.accuracy_level == 0 || config.bits > 8 ? "minmax"
                                                                                                : "percentile"};
  if (!config.dataset.path.empty()) {
    settings[builtin_option::calibration] =
        dataset_files(config.dataset, Purpose::calibration, config.calibration_frames);
    settings[builtin_option::calibration_samples] = {std::to_string(config.calibration_frames)};
  }
  return settings;
}

}  // namespace layerscope::tidl
