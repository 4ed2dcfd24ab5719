#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hardware/profile.h"
#include "result/deployment.h"

namespace layerscope {

// What one inference asks of a layer.
struct Work {
  double macs = 0;
  double input_bytes = 0;
  double weight_bytes = 0;
  double output_bytes = 0;
  Precision precision = Precision::int8;
  bool on_cpu = false;
  // These come from, or go to, the CPU's side, so they pass through the last memory level however small they are.
  bool input_is_external = false;
  bool output_is_external = false;
  std::optional<Geometry> geometry;
};

// The same work without the bytes that an ONNX operator never touches: a Slice or a Gather reads only what it returns.
Work leave_out_unread(Work work, const std::string& op);

// The nearest level that holds the layer's inputs and outputs together.
size_t home_level(const std::vector<MemoryLevel>& memory, const Work& work);

// The time that the profile's rates give: a rough estimate, and with peak rates alone a lower bound.
Timing roofline(const DeviceProfile& profile, const Work& work);

// The sum of the layers' times from one source, if any layer has one.
std::optional<Timing> total_time(const std::vector<Layer>& layers, const std::string& source);

// Sets `over_roofline` on layers whose time on the device or from its compiler is far above their roofline, judged
// against the other layers' ratios.
void mark_roofline_outliers(std::vector<Layer>& layers);

// The sentence that must go with roofline times.
std::string roofline_note(const DeviceProfile& profile);

}  // namespace layerscope
