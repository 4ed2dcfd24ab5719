#pragma once

#include "hardware/profile.h"
#include "result/result.h"

namespace layerscope {

// Sets `speed_findings`, from the result's layers. No time is counted in two findings.
// The advice keeps to what the device's profile allows, where there is one.
void add_speed_findings(Result& result, const std::optional<DeviceProfile>& profile);

}  // namespace layerscope
