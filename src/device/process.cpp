#include "device/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"

namespace layerscope {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kept_output_bytes = size_t{64} << 20;
constexpr int signal_status_base = 128;
constexpr int lost_status = -1;  // The child has ended, and something else collected it.

[[noreturn]] void fail_to_start(const std::string& program, int error) {
  fail_device("cannot start {}: {}", program, std::generic_category().message(error));
}

// One output stream of a child.
class OutputPipe {
 public:
  OutputPipe(const ProcessRequest& request, std::string& text) : request_(request), text_(text) {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) fail_to_start(request.argv.front(), errno);
    fcntl(ends_[0], F_SETFL, O_NONBLOCK);
  }
  OutputPipe(const OutputPipe&) = delete;
  OutputPipe& operator=(const OutputPipe&) = delete;
  ~OutputPipe() {
    close_end(0);
    close_end(1);
  }

  int read_end() const { return ends_[0]; }
  int write_end() const { return ends_[1]; }
  void close_write_end() { close_end(1); }

  // Takes what is waiting, up to a full pipe's worth.
  void read_some() {
    if (ends_[0] < 0) return;
    std::array<char, 65536> buffer{};
    const ssize_t count = read(ends_[0], buffer.data(), buffer.size());
    if (count == 0) close_end(0);
    if (count <= 0) return;
    const std::string_view chunk(buffer.data(), static_cast<size_t>(count));
    if (text_.size() + chunk.size() > kept_output_bytes) text_.erase(0, kept_output_bytes / 2);
    text_ += chunk;
    if (request_.on_line) report_lines(chunk);
  }

  void end_line() {
    if (!line_.empty()) request_.on_line(line_);
    line_.clear();
  }

 private:
  void report_lines(std::string_view chunk) {
    for (const char c : chunk) {
      if (c == '\n' || c == '\r' || line_.size() >= kept_output_bytes) {
        end_line();
      } else {
        line_ += c;
      }
    }
  }

  void close_end(size_t end) {
    if (ends_[end] >= 0) close(ends_[end]);
    ends_[end] = -1;
  }

  const ProcessRequest& request_;
  std::string& text_;
  std::string line_;
  std::array<int, 2> ends_{-1, -1};
};

std::vector<std::string> child_environment(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    if (!changes.contains(std::string(text.substr(0, text.find('='))))) entries.emplace_back(text);
  }
  for (const auto& [name, value] : changes) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<std::string> child_arguments(const ProcessRequest& request) {
  const std::optional<Path> program = find_program(request.argv.front());
  if (!program)
    fail_device("cannot find the program '{}'; install it, or add its folder to PATH", request.argv.front());
  std::vector<std::string> words = request.argv;
  words.front() = std::filesystem::absolute(*program).string();
  if (!request.folder.empty()) {
    // posix_spawn cannot change folder before glibc 2.29.
    const std::string folder = std::filesystem::absolute(request.folder).string();
    words.insert(words.begin(), {"/bin/sh", "-c", R"(cd "$0" && exec "$@")", folder});
  }
  return words;
}

std::vector<char*> as_c_array(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1, nullptr);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

// The leader of a session of its own: vendors' tools are scripts around programs, and all must end together.
// Not reproc, which signals only the child, and whose wait lasts as long as a daemon such as adb's server.
class ChildProcess {
 public:
  ChildProcess(const ProcessRequest& request, int out, int err) {
    std::vector<std::string> words = child_arguments(request);
    std::vector<std::string> environment = child_environment(request.environment);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t every_signal;
    sigfillset(&every_signal);
    posix_spawnattr_setsigdefault(&attributes, &every_signal);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    const int error = posix_spawn(&id_, words.front().c_str(), &actions, &attributes, as_c_array(words).data(),
                                  as_c_array(environment).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) fail_to_start(request.argv.front(), error);
  }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { stop(); }

  // Empty while it runs.
  std::optional<int> status() {
    if (status_) return status_;
    int raw = 0;
    const pid_t ended = waitpid(id_, &raw, WNOHANG);
    if (ended == id_) status_ = WIFSIGNALED(raw) ? signal_status_base + WTERMSIG(raw) : WEXITSTATUS(raw);
    if (ended < 0 && errno == ECHILD) status_ = lost_status;
    return status_;
  }

  void stop() {
    if (status()) return;
    kill(-id_, SIGTERM);
    const auto patience = Clock::now() + 2s;
    while (!status() && Clock::now() < patience) std::this_thread::sleep_for(5ms);
    kill(-id_, SIGKILL);
    if (!status_) waitpid(id_, nullptr, 0);
    status_ = signal_status_base + SIGTERM;
  }

 private:
  pid_t id_ = 0;
  std::optional<int> status_;
};

void wait_for_output(const OutputPipe& out, const OutputPipe& err) {
  std::array<pollfd, 2> watched{{{.fd = out.read_end(), .events = POLLIN}, {.fd = err.read_end(), .events = POLLIN}}};
  // With both streams closed the exit is imminent. Otherwise wake often enough to notice Ctrl-C.
  const int milliseconds = out.read_end() < 0 && err.read_end() < 0 ? 1 : 50;
  poll(watched.data(), watched.size(), milliseconds);
}

std::string last_lines(std::string_view text) {
  constexpr size_t most_lines = 8;
  constexpr size_t longest_line = 600;
  std::vector<std::string> kept;
  for (const std::string_view line : split_lines(text)) {
    if (trim(line).empty()) continue;
    if (kept.size() == most_lines) kept.erase(kept.begin());
    kept.push_back("\n  " + std::string(trim(line).substr(0, longest_line)));
  }
  return join(kept, "");
}

bool is_executable_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

ProcessResult run_process(const ProcessRequest& request) {
  if (request.cancellable) throw_if_cancelled();
  ProcessResult result;
  OutputPipe out(request, result.out);
  OutputPipe err(request, result.err);
  ChildProcess child(request, out.write_end(), err.write_end());
  out.close_write_end();
  err.close_write_end();

  // The exit ends the wait, not the streams' closing: a daemon that the child started may keep them open.
  const auto deadline = Clock::now() + request.timeout;
  std::optional<int> status;
  while (!status) {
    wait_for_output(out, err);
    if (request.cancellable) throw_if_cancelled();
    if (!child.status() && Clock::now() > deadline) {
      result.timed_out = true;
      child.stop();
    }
    status = child.status();
    out.read_some();
    err.read_some();
  }
  out.end_line();
  err.end_line();
  if (*status == lost_status) {
    fail_device("cannot learn how {} ended; start layerscope from a program that does not ignore SIGCHLD",
                request.argv.front());
  }
  result.status = *status;
  return result;
}

std::string last_words(const ProcessResult& result) {
  const std::string said = last_lines(result.out) + last_lines(result.err);
  return said.empty() ? "" : ":" + said;
}

std::string failure_message(const ProcessResult& result, std::string_view what) {
  if (result.timed_out) return fmt::format("{} timed out{}", what, last_words(result));
  const bool killed = result.status == signal_status_base + SIGKILL;
  return fmt::format("{} failed with status {}{}{}", what, result.status,
                     killed ? " (killed, perhaps for lack of memory)" : "", last_words(result));
}

void require_success(const ProcessResult& result, std::string_view what) {
  if (!result.ok()) fail_device("{}", failure_message(result, what));
}

std::optional<Path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_executable_file(name) ? std::optional<Path>(name) : std::nullopt;
  const char* search_path = std::getenv("PATH");
  for (const std::string_view folder : split(search_path != nullptr ? search_path : "/usr/bin:/bin", ':')) {
    if (!folder.empty() && is_executable_file(Path(folder) / name)) return Path(folder) / name;
  }
  return std::nullopt;
}

}  // namespace layerscope
