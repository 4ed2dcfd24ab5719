#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/notes.h"
#include "commands/fix.h"

namespace layerscope {

// The quantized model that `fix` edits.
struct StartingPoint {
  Job job;  // With one target, which has a graph.
  // Set where that target only simulates a device whose own tensors were diagnosed.
  std::optional<std::vector<Finding>> device_findings;
  std::map<std::string, double> known_us;  // The device's time for each layer, by the reference's node.
  std::optional<std::string> profile;      // The built-in one of that device, unless the user names another.
  std::vector<ModelFile> models;
  Notes notes;
};

// The user's own model, the reference with a vendor's encodings, or what the built-in quantizer makes.
StartingPoint open_starting_point(const FixOptions& options, Progress& progress, const InspectHooks& hooks);

}  // namespace layerscope
