#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"

namespace layerscope {

// `int4` stands for any codes narrower than 8 bits. Models may hold them, but no profile or flag names them.
enum class Precision { int4 = -1, int8, int16, float16, float32 };
// "8", "16", "fp16" and "float".
std::string_view to_string(Precision precision);
bool parse_name(std::string_view name, Precision& precision);
int bit_width(Precision precision);

enum class Scales { asymmetric, symmetric, power_of_two };
std::string_view to_string(Scales scales);
bool parse_name(std::string_view name, Scales& scales);

enum class Granularity { per_channel, per_tensor };
std::string_view to_string(Granularity granularity);
bool parse_name(std::string_view name, Granularity& granularity);

// The first entry of each list is the default; the others are what the device also allows.
struct QuantizationRules {
  std::vector<Scales> scales = {Scales::asymmetric, Scales::symmetric, Scales::power_of_two};
  std::vector<Granularity> weight_scales = {Granularity::per_channel, Granularity::per_tensor};
  std::optional<int64_t> max_weight_bits;  // Of products.
  // The converter takes a float model and widths, and finds all ranges itself.
  bool own_ranges = false;
  LAYERSCOPE_FIELDS(scales, weight_scales, max_weight_bits, own_ranges);
};

// Conditions on the facts of model/node_facts.h. Each is words of which one must fit: "3x3 5x5", "<=1024" or ">0".
struct OperatorRule {
  std::map<std::string, std::string> when;
  std::map<std::string, std::string> needs;
  LAYERSCOPE_FIELDS(when, needs);
};

// What the accelerator asks of one operator. A limit that is left out does not apply.
struct OperatorLimits {
  std::optional<int64_t> max_rank;
  std::optional<int64_t> max_kernel;
  std::optional<int64_t> max_stride;
  std::optional<int64_t> max_dilation;
  std::optional<int64_t> max_channels;
  std::vector<int64_t> constant_inputs;                   // Inputs, from 0, that must not depend on the data.
  std::map<std::string, std::vector<std::string>> allow;  // The values that an attribute may have, if it is set.
  std::optional<int64_t> max_bits;
  std::map<std::string, OperatorRule> rules;  // By a name that says what each demands.
  LAYERSCOPE_FIELDS(max_rank, max_kernel, max_stride, max_dilation, max_channels, constant_inputs, allow, max_bits,
                    rules);
};

// A precision without a figure is one that the processor does not have.
struct MacRates {
  std::optional<double> int8;
  std::optional<double> int16;
  std::optional<double> fp16;
  std::optional<double> fp32;
  LAYERSCOPE_FIELDS(int8, int16, fp16, fp32);

  std::optional<double> at(Precision precision) const;
};

struct Processor {
  double clock_mhz = 0;
  MacRates macs_per_cycle;
  double vector_bytes = 0;      // How much one cycle of work without MACs covers: pooling, activations, copies.
                                // Where these are left out, the array is always full and nothing else takes time.
  std::optional<double> lanes;  // At 8 bits. Output channels and depth are rounded up to a multiple.
  std::optional<double> setup_cycles;    // Of each layer.
  std::optional<double> spill_slowdown;  // Of a kernel whose weights do not fit on the chip beside its tensors.
  bool computes_skipped = false;         // A kernel with a stride computes every position, and drops most.
  std::optional<double> wide_slowdown;   // Of a whole 16-bit layer against its 8-bit form, in place of the rates.
  LAYERSCOPE_FIELDS(clock_mhz, macs_per_cycle, vector_bytes, lanes, setup_cycles, spill_slowdown, computes_skipped,
                    wide_slowdown);
};

struct MemoryLevel {
  std::string name;
  std::optional<double> size_kb;  // Left out for the last level, which holds everything.
  double gb_per_s = 0;
  LAYERSCOPE_FIELDS(name, size_kb, gb_per_s);
};

// A device, described by numbers. docs/simulation.md gives the file's format.
struct DeviceProfile {
  std::string name;
  std::string description;
  std::vector<std::string> aliases;  // Other names of a built-in profile, in lower case.
  QuantizationRules quantization;
  std::optional<Processor> accelerator;  // Without one, every layer runs on the CPU.
  Processor cpu;
  std::vector<MemoryLevel> memory;  // Nearest to the accelerator first.
  std::optional<int64_t> max_rank;
  std::map<std::string, OperatorLimits> operators;  // By type; "*" stands for every type that is not listed.
  LAYERSCOPE_FIELDS(name, description, aliases, quantization, accelerator, cpu, memory, max_rank, operators);

  // float32 is always possible, on the CPU.
  bool allows(Precision precision) const;
  // The narrowest that the accelerator has.
  Precision default_precision() const;
};

inline constexpr const char* default_profile = "generic";

// A built-in profile, by the stem of its file in a profiles/ folder, in any letter case, or else a YAML file.
// A file with `based_on: NAME` lists only what differs from that built-in profile; null removes a key.
DeviceProfile load_profile(const std::string& name_or_path);
DeviceProfile parse_profile(std::string_view bytes, const std::string& origin);
std::vector<std::string> built_in_profile_names();
// The stem of the built-in profile with this name or alias.
std::optional<std::string> find_built_in_profile(const std::string& name);

}  // namespace layerscope
