#pragma once

#include <optional>
#include <string>

#include "hardware/operators.h"
#include "hardware/profile.h"

namespace layerscope {

// Why the profile's accelerator cannot run a node, or nothing if it can.
std::optional<std::string> refusal(const Node& node, const ModelView& model, const DeviceProfile& profile);

}  // namespace layerscope
