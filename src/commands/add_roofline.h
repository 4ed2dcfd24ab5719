#pragma once

#include "hardware/profile.h"
#include "result/result.h"
#include "target/backend.h"

namespace layerscope {

// If the settings name a device profile, gives each layer that lacks one a roofline time, and marks the layers far
// above theirs. A result without layers gets one for each node.
void add_roofline(Result& result, const Settings& settings);
// The profile that the user named, or else the built-in one of the device that the result names.
std::optional<DeviceProfile> profile_of(const Result& result, const Settings& settings);

}  // namespace layerscope
