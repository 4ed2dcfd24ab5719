#include <csignal>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/terminal_progress.h"

namespace {

using layerscope::ErrorKind;

// The first signal lets the work unwind and clean up; a second one ends the process at once.
void handle_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { layerscope::request_cancel(); };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // Under nohup it stays ignored.
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails with a message.
}

int report(const std::string& message, ErrorKind kind) {
  std::fprintf(stderr, "layerscope: %s\n", layerscope::printable(message).c_str());
  return static_cast<int>(kind);
}

}  // namespace

int main(int count, char** arguments) {
  handle_signals();
  try {
    const layerscope::cli::Parsed parsed = layerscope::cli::parse_arguments(count, arguments);
    if (!parsed.action) return parsed.status;
    layerscope::cli::TerminalProgress progress;
    const int status = parsed.action(progress);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      return report("cannot write to standard output", ErrorKind::input);
    return status;
  } catch (const layerscope::Error& error) {
    return report(error.what(), error.kind());
  } catch (const std::filesystem::filesystem_error& error) {
    return report(error.path1().string() + ": " + error.code().message(), ErrorKind::input);
  } catch (const std::bad_alloc&) {
    return report("out of memory; try fewer --threads, or --include to compare fewer tensors", ErrorKind::input);
  } catch (const std::exception& error) {
    return report(std::string("internal error, please report it: ") + error.what(), ErrorKind::input);
  }
}
