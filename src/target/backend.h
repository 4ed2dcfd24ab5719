#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "target/target.h"

namespace layerscope {

// A backend's option: `--name VALUE` on the command line, and a keyword in Python.
struct OptionSpec {
  std::string name;        // Without dashes in front: "device-profile".
  std::string value_name;  // "FILE"; empty for a switch.
  std::string help;
  bool repeatable = false;
  bool for_any_target = false;  // It takes effect even where no target is of its backend.
};

// The options that the user gave, by name. A switch that is on holds "true".
using Settings = std::map<std::string, std::vector<std::string>>;

inline std::optional<std::string> setting(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  if (found == settings.end() || found->second.empty()) return std::nullopt;
  return found->second.back();
}

inline std::vector<std::string> setting_list(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? std::vector<std::string>{} : found->second;
}

struct TargetRequest {
  std::string location;                    // As the user typed it: a path or a URL. Empty when no target was named.
  std::shared_ptr<const Graph> reference;  // Null for artifacts inspected alone.
  std::shared_ptr<const SampleSource> samples;  // Null if the user gave no inputs.
  // Reads other data, such as a calibration set, with the inputs' preprocessing.
  std::function<std::shared_ptr<const SampleSource>(const std::vector<std::string>& paths)> open_samples;
  std::vector<StateLink> state;
  Settings settings;
  bool encodings_suffice = false;  // A target that cannot run here may open without values.
  Progress* progress = nullptr;    // Never null.
};

// One kind of target. `src/backends/<kind>` defines `Backend <kind>_backend()`, and registers it in its CMakeLists.txt.
struct Backend {
  std::string kind;
  // Options that several backends list under one name are shared.
  std::vector<OptionSpec> options;
  // How surely the request is for this backend, judged by content: 0 not, 1 as a last resort, 2 by its own marks.
  std::function<int(const TargetRequest&)> recognize;
  // One target, or several where the location holds successive stages.
  std::function<std::vector<std::shared_ptr<Target>>(const TargetRequest&)> open;
  // Optional: samples that the settings name in the vendor's own way, or null. `request.samples` is not set yet.
  std::function<std::shared_ptr<const SampleSource>(const TargetRequest&)> samples;
};

}  // namespace layerscope
