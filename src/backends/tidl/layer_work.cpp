#include "backends/tidl/layer_work.h"

#include <algorithm>

#include "base/text.h"

namespace layerscope::tidl {
namespace {

// Every TI accelerator is the AM62A's at another width and clock.
std::optional<DeviceProfile> profile_from_settings(const std::map<std::string, std::string>& settings) {
  const auto number = [&](const char* key) {
    const auto found = settings.find(key);
    const double value = found == settings.end() ? 0 : parse_double(found->second).value_or(0);
    return value > 0 && value < 1e6 ? value : 0;
  };
  const double clock_mhz = number("CPUFREQ_MHZ");
  const double panel = number("MATPANELSIZE");
  const double ddr_gb_per_s = number("BUSWIDTH_DDR") / 8 * number("DDRFREQ_MHZ") * number("NUMEMIF_PORTS") / 1000;
  if (clock_mhz == 0 || panel == 0 || ddr_gb_per_s == 0) return std::nullopt;

  DeviceProfile profile = load_profile("am62a");
  profile.name = "the device that the compiler's estimate describes";
  Processor& accelerator = *profile.accelerator;
  const double wider = panel * panel / *accelerator.macs_per_cycle.int8;
  accelerator.clock_mhz = clock_mhz;
  accelerator.vector_bytes = panel;
  accelerator.lanes = panel;

  *accelerator.macs_per_cycle.int8 *= wider;
  *accelerator.macs_per_cycle.int16 *= wider;
  profile.memory.back().gb_per_s = ddr_gb_per_s;
  return profile;
}

bool multiplies_matrices(const NetLayer& layer) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"Convolution", "Deconv", "InnerProduct", "LSTM", "GRU", "RNN"},
      [&](const char* kind) { return layer.type.find(kind) != std::string::npos; });
}

}  // namespace

std::optional<DeviceProfile> profile_for(const Artifacts& artifacts, const std::optional<std::string>& chosen) {
  if (chosen) return load_profile(*chosen);
  const std::string device = to_lower(artifacts.session.device.value_or(""));
  if (std::ranges::count(built_in_profile_names(), device, to_lower) > 0) return load_profile(device);
  return profile_from_settings(artifacts.compiler_settings);
}

int64_t output_bytes(const NetLayer& layer, int64_t bits) {
  return layer.shape ? element_count(*layer.shape) * (layer.dtype ? bit_width(*layer.dtype) : bits) / 8 : 0;
}

std::optional<int64_t> weight_count(const NetLayer& layer) {
  if (!layer.macs || !layer.shape || layer.shape->size() < 3) return std::nullopt;
  const Shape& shape = *layer.shape;
  // Each weight is used once for each position of the output.
  if (layer.type == "TIDL_ConvolutionLayer") return *layer.macs / (element_count(shape) / shape[shape.size() - 3]);
  if (layer.type == "TIDL_InnerProductLayer" && layer.inputs.size() == 1) {
    return *layer.macs / (element_count(shape) / shape.back());
  }
  return std::nullopt;
}

Work work_of(const NetLayer& layer, const Net& net, int64_t bits) {
  const int64_t width = layer.dtype && !layer.is_conversion() ? bit_width(*layer.dtype) : bits;
  Work work{.macs = multiplies_matrices(layer) ? static_cast<double>(layer.macs.value_or(0)) : 0,
            .weight_bytes = static_cast<double>(weight_count(layer).value_or(0) * width) / 8,
            .output_bytes = static_cast<double>(output_bytes(layer, bits)),
            .precision = width <= 8    ? Precision::int8
                         : width <= 16 ? Precision::int16
                                       : Precision::float32,
            .geometry = layer.geometry};
  for (const int64_t id : layer.inputs) {
    const NetLayer* source = net.producer(id);
    if (source == nullptr) continue;
    work.input_bytes += static_cast<double>(output_bytes(*source, bits));
    work.input_is_external |= source->is_input();
  }
  work.output_is_external = std::ranges::any_of(
      net.layers, [&](const NetLayer& other) { return other.is_output() && other.inputs[0] == layer.data_id; });
  return work;
}

}  // namespace layerscope::tidl
