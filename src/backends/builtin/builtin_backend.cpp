#include <algorithm>

#include "backends/builtin/builtin_target.h"
#include "backends/builtin/options.h"
#include "base/error.h"
#include "base/text.h"

namespace layerscope {
namespace {

namespace option = builtin_option;

Precision parse_precision(const std::string& text, const char* flag, const DeviceProfile& profile) {
  Precision precision{};
  if (!parse_name(to_lower(text), precision)) fail("--{}: found '{}', expected 8, 16, fp16 or float", flag, text);
  if (profile.accelerator && !profile.allows(precision)) {
    std::vector<std::string> allowed;
    for (const Precision other : {Precision::int8, Precision::int16, Precision::float16, Precision::float32}) {
      if (profile.allows(other)) allowed.emplace_back(to_string(other));
    }
    fail("--{}: found {}, but the {} profile has only {}", flag, text, profile.name, join(allowed, ", "));
  }
  return precision;
}

// The user's choice among what the profile allows, or else the profile's first.
template <typename Choice>
Choice choose(const Settings& settings, const char* flag, const std::vector<Choice>& allowed,
              const DeviceProfile& profile) {
  const std::optional<std::string> text = setting(settings, flag);
  if (!text) return allowed.front();
  Choice choice{};
  if (parse_name(replace_all(to_lower(*text), "_", "-"), choice) && std::ranges::count(allowed, choice) > 0) {
    return choice;
  }
  std::vector<std::string> names;
  names.reserve(allowed.size());
  for (const Choice other : allowed) names.emplace_back(to_string(other));
  fail("--{}: found '{}', but the {} profile allows {}", flag, *text, profile.name, join(names, ", "));
}

}  // namespace

QuantizeOptions quantize_options(const Settings& settings) {
  QuantizeOptions options{.profile = load_profile(setting(settings, option::device_profile).value_or(default_profile))};
  const DeviceProfile& profile = options.profile;
  const std::optional<std::string> bits = setting(settings, option::bits);
  options.placement.precision = bits ? parse_precision(*bits, option::bits, profile) : profile.default_precision();
  options.placement.denied = setting_list(settings, option::deny);
  for (const std::string& entry : setting_list(settings, option::layer_bits)) {
    const size_t equals = entry.rfind('=');
    if (equals == std::string::npos || equals == 0) {
      fail("--{}: found '{}', expected NAME=BITS or type:OPERATOR=BITS, such as conv1=16", option::layer_bits, entry);
    }
    if (to_lower(entry.substr(equals + 1)) == "w16") {
      parse_precision("16", option::layer_bits, profile);
      options.wide_weights.push_back(entry.substr(0, equals));
      continue;
    }
    options.placement.overrides.emplace_back(entry.substr(0, equals),
                                             parse_precision(entry.substr(equals + 1), option::layer_bits, profile));
  }
  options.scales = choose(settings, option::scales, profile.quantization.scales, profile);
  options.weight_scales = choose(settings, option::weight_scales, profile.quantization.weight_scales, profile);
  options.method = parse_calibration_method(setting(settings, option::calibration_method).value_or("minmax"));
  return options;
}

Backend builtin_backend() {
  return {
      .kind = "builtin",
      .options = {{option::device_profile, "NAME|FILE",
                   "The device to simulate, or to draw a roofline for: " + join(built_in_profile_names(), ", ") +
                       ", or a YAML file",
                   true},
                  {option::bits, "8|16|fp16", "The precision to quantize to (default: the profile's narrowest)"},
                  {option::scales, "KIND", "asymmetric, symmetric or power-of-two"},
                  {option::weight_scales, "KIND", "per-channel or per-tensor"},
                  {option::calibration, "[NAME=]PATH", "Data to calibrate with (default: the inputs)"},
                  {option::calibration_method, "METHOD", "minmax (default), mse, percentile or percentile:P"},
                  {option::calibration_samples, "N", "Calibrate with the first N samples only"},
                  {option::layer_bits, "LAYER=BITS",
                   "8, 16, w16 (the weights alone), fp16 or float for some layers: by node or tensor name, with * and "
                   "?, or as type:OPERATOR"},
                  {option::deny, "LAYER", "Keep these nodes on the CPU, in float; named as for --layer-bits"}},
      .recognize = [](const TargetRequest& request) { return request.location.empty() && request.reference ? 2 : 0; },
      .open =
          [](const TargetRequest& request) {
            return std::vector{make_builtin_target(request, quantize_options(request.settings))};
          },
  };
}

}  // namespace layerscope
