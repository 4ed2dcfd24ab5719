#pragma once

#include <vector>

#include "hardware/profile.h"
#include "result/finding.h"

namespace layerscope {

// What the device, its converter and the user allow.
struct RepairRules {
  DeviceProfile device;
  Precision widest = Precision::float32;
  bool per_channel = true;  // Whether weights with one scale may get one for each channel.
  std::vector<Finding> findings;

  // Then only widths, and what a float model can hold, reach the device.
  bool converter_finds_ranges() const { return device.quantization.own_ranges; }
};

}  // namespace layerscope
