#include <csignal>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/terminal_progress.h"
#include "commands/backends.h"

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

std::vector<layerscope::Command> layerscope::cli::all_commands() {
  const auto diff = [](const std::string& path, const DiffTool& tool) {
    return Command{path, "Compare two tensor files, or two folders of them",
                   [tool](Flags& flags) { return define_diff(flags, tool.default_output); }, tool.program};
  };
  std::vector<Command> commands = {
      {"inspect", "Compare a model with its conversion, and name the layer at fault", define_inspect},
      {"fix", "Find cheap changes that bring a quantized model to a goal, and measure them", define_fix},
      diff("diff", {}),
      {"dump", "Write every tensor of a model to files, with a manifest", define_dump},
      {"report", "Rebuild the HTML report from saved results, or print what differs between runs", define_report},
      {"merge", "Conclude a run from its shards", define_merge}};
  for (const Backend& backend : all_backends()) {
    commands.insert(commands.end(), backend.commands.begin(), backend.commands.end());
    if (backend.diff_tool) commands.push_back(diff("", *backend.diff_tool));
  }
  commands.push_back({"completion", "Print a shell's completion script", define_completion});
  return commands;
}

int main(int count, char** arguments) {
  handle_signals();
  try {
    layerscope::cli::TerminalProgress progress;
    const int status = layerscope::cli::run_arguments(count, arguments, progress);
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
