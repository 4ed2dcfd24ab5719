#include "base/attempt.h"

#include "base/error.h"
#include "base/progress.h"

namespace layerscope {

std::optional<std::string> failure_of(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    throw_if_cancelled();
    return error.what();
  }
}

}  // namespace layerscope
