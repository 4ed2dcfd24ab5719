#pragma once

#include <string>

#include "hardware/profile.h"

namespace layerscope::speed {

// Advice on other ways to write a layer. It names no operator that the profile's accelerator refuses; without a
// profile, it says which operator the device needs.
std::string other_form_of(const std::string& op, const DeviceProfile* profile);
std::string other_form_of_stride(const DeviceProfile* profile);

}  // namespace layerscope::speed
