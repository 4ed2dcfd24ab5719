#pragma once

#include <map>
#include <memory>
#include <string>

#include "target/backend.h"

namespace layerscope {

// The built-in quantizer's target, with the `given` encodings for its activations and their form for its weights.
// `notes` come before its own.
std::shared_ptr<Target> make_completed_target(const std::map<std::string, Encoding>& given,
                                              const TargetRequest& request, Notes notes = {});

}  // namespace layerscope
