#include "device/device_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <random>

#include "base/error.h"
#include "base/text.h"

namespace layerscope {
namespace {

// Old adb reports success whatever happened, and ssh's 255 is ambiguous, so the device prints the status itself.
constexpr std::string_view status_marker = "@layerscope-status:";
// Old adb daemons take commands of 4 kB at most.
constexpr size_t longest_inline_command = 3500;
constexpr std::chrono::seconds housekeeping_time{30};
// Closing a connection does not stop what it started. The folder check keeps a reused process id safe.
constexpr const char* stop_program =
    R"sh(if [ -f .pid ]; then p=$(cat .pid); [ /proc/$p/cwd -ef . ] && kill -9 $p; fi)sh";

std::string fresh_folder_name() {
  std::random_device entropy;
  return fmt::format("layerscope-{:08x}{:08x}", entropy(), entropy());
}

bool is_variable_name(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name.front())) == 0 &&
         std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

std::string whole_command(const std::string& text) {
  // The login shell may be of any family.
  return "sh -c " + shell_quote(fmt::format("({}); echo {}$?", text, status_marker));
}

}  // namespace

bool stays_inside(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '/');
  return !name.empty() && !name.starts_with('/') && std::ranges::find(parts, "..") == parts.end();
}

DeviceFolder::DeviceFolder(std::shared_ptr<Transport> transport, DeviceOptions options)
    : transport_(std::move(transport)), options_(std::move(options)) {
  for (const auto& [name, value] : options_.environment) {
    if (!is_variable_name(name)) fail("'{}' cannot be the name of an environment variable", name);
  }
  if (!options_.parent.empty() && !options_.parent.starts_with('/')) {
    fail("the device folder '{}' must be an absolute path", options_.parent);
  }
  create_in(options_.parent.empty() ? transport_->scratch_folders() : std::vector{options_.parent});
}

DeviceFolder::~DeviceFolder() {
  try {
    const std::string folder = shell_quote(path_);
    require_success(run_shell(fmt::format("(cd {0} && {1}); rm -rf {0}", folder, stop_program), false), "rm");
  } catch (const std::exception&) {
    std::fprintf(stderr, "layerscope: could not remove %s from %s\n", path_.c_str(), device().c_str());
  }
}

// Not cancellable, as an interruption would leave a folder that no object owns.
void DeviceFolder::create_in(const std::vector<std::string>& parents) {
  ProcessResult made;
  for (const std::string& parent : parents) {
    path_ = (Path(parent) / fresh_folder_name()).string();
    made = run_shell("umask 077 && mkdir " + shell_quote(path_), false);
    if (made.ok()) return;
  }
  made.err += "\nName a writable folder with --device-folder.";
  require_success(made, fmt::format("making a folder in {} on {}", list_some(parents), device()));
}

ProcessResult DeviceFolder::run(const std::vector<std::string>& argv) {
  std::string text;
  for (const auto& [name, value] : options_.environment)
    text += fmt::format("export {}={}; ", name, shell_quote(value));
  text += "exec";
  for (const std::string& word : argv) text += " " + shell_quote(word);
  return run_inside(fmt::format("({}) & echo $! > .pid; wait $!", text));
}

void DeviceFolder::push(const Path& local, const std::string& name) {
  require_success(transport_->push(std::filesystem::canonical(local), path_of(name), options_.timeout),
                  fmt::format("copying {} to {}", name, device()));
}

void DeviceFolder::pull(const std::string& name, const Path& local) {
  require_success(transport_->pull(path_of(name), std::filesystem::absolute(local), options_.timeout),
                  fmt::format("copying {} from {}", name, device()));
}

void DeviceFolder::make_folders(const std::vector<std::string>& names) {
  constexpr size_t names_per_command = 100;  // Far below any limit on a program's arguments.
  std::string text = "set -e";
  for (size_t i = 0; i < names.size(); ++i) {
    if (i % names_per_command == 0) text += "\nmkdir -p";
    text += " " + shell_quote(path_of(names[i]));
  }
  require_success(run_inside(text), "making folders on " + device());
}

void DeviceFolder::remove(const std::string& name) {
  require_success(run_inside("rm -rf " + shell_quote(path_of(name))), fmt::format("removing {} on {}", name, device()));
}

std::optional<uint64_t> DeviceFolder::free_bytes() {
  constexpr size_t available_column = 3;
  constexpr uint64_t block_bytes = 1024;
  const ProcessResult answer = run_inside("df -Pk .");
  const std::vector<std::string_view> lines = split_lines(trim(answer.out));
  if (!answer.ok() || lines.size() < 2) return std::nullopt;
  const std::vector<std::string_view> words = split_words(lines.back());
  const auto blocks = words.size() > available_column ? parse_int(words[available_column]) : std::nullopt;
  if (!blocks || *blocks < 0) return std::nullopt;
  return static_cast<uint64_t>(*blocks) * block_bytes;
}

std::string DeviceFolder::path_of(const std::string& name) const {
  if (!stays_inside(name)) fail("the name '{}' leads out of the working folder on {}", name, device());
  return path_ + "/" + name;
}

ProcessResult DeviceFolder::run_inside(const std::string& text) {
  const std::string enter = fmt::format("cd {} || exit; ", shell_quote(path_));
  if (whole_command(enter + text).size() <= longest_inline_command) return run_shell(enter + text, true);
  const TempFolder staging;
  const std::string script = fresh_folder_name() + ".sh";
  write_file(staging.path() / script, fmt::format("rm -f {}\n{}\n", script, text));
  push(staging.path() / script, script);
  return run_shell(enter + "sh " + script, true);
}

ProcessResult DeviceFolder::run_shell(const std::string& text, bool cancellable) const {
  ProcessResult result = run_process({.argv = transport_->shell_command(whole_command(text)),
                                      .timeout = cancellable ? options_.timeout : housekeeping_time,
                                      .cancellable = cancellable});
  std::erase(result.out, '\r');  // Old adb puts a terminal in between.
  if (result.timed_out) return result;
  const size_t marker = result.out.rfind(status_marker);
  const std::optional<int64_t> status =
      marker == std::string::npos ? std::nullopt : parse_int(result.out.substr(marker + status_marker.size()));
  if (!status) fail_device("lost the connection to {}{}", device(), last_words(result));
  result.out.erase(marker);
  result.status = static_cast<int>(*status);
  return result;
}

}  // namespace layerscope
