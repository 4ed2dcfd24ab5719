#pragma once

#include <functional>
#include <memory>

#include "backends/qualcomm/snpe_runner.h"
#include "target/target.h"

namespace layerscope::qualcomm {

// Gives the times for `Target::deployment`.
using ProfileSource = std::function<Profile(const std::vector<InputLink>&, const SampleSource&, Progress&)>;

// A DLC that runs on a device. By default, a few of the samples are timed.
std::shared_ptr<Target> open_device_target(std::shared_ptr<SnpeRunner> runner, const Graph& reference,
                                           ProfileSource profile = nullptr);

}  // namespace layerscope::qualcomm
