#include "base/progress.h"

#include <atomic>

#include "base/error.h"
#include "base/mapping.h"

namespace layerscope {
namespace {

std::atomic<bool> cancelled{false};

}  // namespace

void request_cancel() { cancelled = true; }
void clear_cancel() { cancelled = false; }
bool cancel_requested() { return cancelled; }

void throw_if_cancelled() {
  if (cancelled) throw Error(ErrorKind::cancelled, "interrupted");
  throw_if_file_changed();
}

}  // namespace layerscope
