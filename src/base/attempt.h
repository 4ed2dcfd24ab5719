#pragma once

#include <functional>
#include <optional>
#include <string>

namespace layerscope {

// Runs `work`. If a model or a device refuses it, returns why, so that the caller can go on without it.
std::optional<std::string> failure_of(const std::function<void()>& work);

}  // namespace layerscope
