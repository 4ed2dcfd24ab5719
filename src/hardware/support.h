#pragma once

#include <optional>
#include <string>

#include "hardware/profile.h"
#include "model/view.h"

namespace layerscope {

// Why the profile's accelerator cannot run a node, or nothing if it can.
std::optional<std::string> refusal(const Node& node, const ModelView& model, const DeviceProfile& profile);

}  // namespace layerscope
