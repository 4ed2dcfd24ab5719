#pragma once

#include <cstddef>
#include <string_view>

namespace layerscope {

// How long work talks to the user. Calls may come from any thread, one at a time. This base class stays silent.
class Progress {
 public:
  virtual ~Progress() = default;
  // Begins a step of `total` units; 0 if that is unknown.
  virtual void start(std::string_view /*label*/, size_t /*total*/) {}
  virtual void advance(size_t /*units*/) {}
  virtual void finish() {}
  virtual void message(std::string_view /*text*/) {}
};

// Asks all running work to stop. Safe in a signal handler.
void request_cancel();
void clear_cancel();
bool cancel_requested();
// Long loops call this, so that Ctrl-C unwinds the stack and destructors clean up.
void throw_if_cancelled();

}  // namespace layerscope
