#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/io.h"

namespace layerscope {

// A program to run on this machine. No shell reads `argv`.
struct ProcessRequest {
  std::vector<std::string> argv;                   // The first is a path, or a name on PATH.
  Path folder;                                     // Where it runs; empty for the current folder.
  std::map<std::string, std::string> environment;  // On top of this process's.
  std::chrono::seconds timeout{600};
  // Gets each line of either stream as it arrives, without its line end.
  std::function<void(std::string_view line)> on_line;
  bool cancellable = true;  // False for cleaning up, which must still run after Ctrl-C.
};

struct ProcessResult {
  int status = 0;  // 128 + N after signal N, as in a shell.
  bool timed_out = false;
  // Each holds the last 64 MiB at most.
  std::string out;
  std::string err;

  bool ok() const { return status == 0 && !timed_out; }
};

// Runs with an empty standard input and no terminal. A time-out or a cancellation ends the program and all that it
// started. Throws Error(device) if it cannot start, and Error(cancelled) when the user interrupts.
ProcessResult run_process(const ProcessRequest& request);

// For the end of a message: a colon and the last lines of both streams, or nothing if they are empty.
std::string last_words(const ProcessResult& result);
// "<what> failed with status 1: <the last lines that it printed>".
std::string failure_message(const ProcessResult& result, std::string_view what);
// Unless `result.ok()`, throws that message as Error(device).
void require_success(const ProcessResult& result, std::string_view what);

// The executable file that a name or a path stands for.
std::optional<Path> find_program(const std::string& name);

}  // namespace layerscope
