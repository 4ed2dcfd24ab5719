#pragma once

// The built-in quantizer's keys in `Settings`.
namespace layerscope::builtin_option {

inline constexpr const char* device_profile = "device-profile";            // NAME or FILE.
inline constexpr const char* bits = "bits";                                // 8, 16, fp16 or float.
inline constexpr const char* scales = "activation-scales";                 // asymmetric, symmetric or power-of-two.
inline constexpr const char* weight_scales = "weight-scales";              // per-channel or per-tensor.
inline constexpr const char* calibration = "calibration";                  // Paths, as for the inputs.
inline constexpr const char* calibration_method = "calibration-method";    // minmax, mse, percentile or percentile:P.
inline constexpr const char* calibration_samples = "calibration-samples";  // Use only the first N.

// These may be repeated. A NAME is that of a node or of its output, and may hold * and ?.
inline constexpr const char* layer_bits = "layer-bits";  // NAME=BITS or type:OPERATOR=BITS.
inline constexpr const char* deny = "deny";              // NAME or type:OPERATOR; "*" leaves everything on the CPU.

}  // namespace layerscope::builtin_option
