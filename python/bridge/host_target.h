#pragma once

#include <memory>

#include "bridge/bridge.h"
#include "target/target.h"

namespace layerscope::bridge {

// A function of the host's as a target. Its tensors are learnt by running it once.
std::shared_ptr<Target> make_host_target(const std::string& location, Host& host);

}  // namespace layerscope::bridge
