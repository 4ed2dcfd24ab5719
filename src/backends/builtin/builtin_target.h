#pragma once

#include <memory>

#include "quantize/quantizer.h"
#include "target/backend.h"

namespace layerscope {

// The profile's defaults, changed by the keys of options.h. Fails on what the profile does not allow.
QuantizeOptions quantize_options(const Settings& settings);

// Quantizes the reference, calibrated as the request's settings say, and returns it as a simulated target.
std::shared_ptr<Target> make_builtin_target(const TargetRequest& request, const QuantizeOptions& options,
                                            Notes notes = {});

}  // namespace layerscope
