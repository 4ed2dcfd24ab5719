#include "backends/tidl/tidlrunner/real_tool.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/tidl/work_folder.h"
#include "base/error.h"
#include "base/text.h"
#include "device/process.h"

namespace layerscope::tidl {
namespace {

// Calibrating a large model at 16 bits takes TI's tools many hours.
constexpr std::chrono::hours ti_runner_timeout{72};

std::string loader_for(const Config& config) {
  if (config.audio.front_end.empty() && !config.task.starts_with("audio")) return "image_files_dataloader";
  const bool enhances = config.audio.front_end.ends_with("crn") || config.task == "audio_speechenhancement";
  return enhances ? "speech_enhancement_dataloader" : "audio_classification_dataloader";
}

std::vector<std::string> ti_command(const Arguments& arguments, Config& config) {
  Settings flags = arguments.flags;
  // Releases differ in their defaults for these, and the results must be where they are then looked for.
  flags["run_dir"] = {config.run_dir.string()};
  flags["target_device"] = {config.device};
  flags["num_frames"] = {std::to_string(config.frames)};
  if (flags.contains("model_path")) flags["model_path"] = {config.model.string()};
  if (config.dataset.loader.empty() && flags.contains("data_path")) {
    config.dataset.loader = loader_for(config);
    flags["data_name"] = {config.dataset.loader};
  }
  if (config.dataset.loader == "image_files_dataloader" && !config.names_preprocessing)
    flags["preprocess_name"] = {"image_preprocess"};
  std::vector<std::string> command = {ti_runner, "inspect"};
  for (auto& [name, values] : flags) {
    // The tool takes each of these lists as one word.
    if (name.starts_with("deny_list") || name.ends_with("_search")) values = {join(values, ",")};
    command.push_back("--" + name);
    command.insert(command.end(), values.begin(), values.end());
  }
  command.insert(command.end(), arguments.other_arguments.begin(), arguments.other_arguments.end());
  return command;
}

using WriteTimes = std::map<Path, std::filesystem::file_time_type>;

// What inference, which follows compiling, has left.
WriteTimes frame_files(const Path& run_dir) {
  WriteTimes times;
  for (const Path& folder : {run_dir / "traces_", run_dir / "outputs_"}) {
    if (!std::filesystem::is_directory(folder)) continue;
    for (const Path& file : list_tree(folder)) times[file] = std::filesystem::last_write_time(file);
  }
  return times;
}

}  // namespace

void run_ti_tools(const Arguments& arguments, Config& config, Progress& progress) {
  if (!find_program(ti_runner)) {
    fail_device("{} is not on PATH. Activate the environment of edgeai-tidlrunner, or use --simulate", ti_runner);
  }
  const WriteTimes before = frame_files(config.run_dir);
  std::string log;
  progress.start("Compiling and tracing with TI's tools", 0);
  const ProcessResult outcome =
      run_process({.argv = ti_command(arguments, config),
                   .environment = {{"PYTHONUNBUFFERED", "1"}},
                   .timeout = ti_runner_timeout,
                   .on_line = [&](std::string_view line) {
                     log.append(line).push_back('\n');
                     // Its steps and complaints, without the compiler's tables.
                     if (line.starts_with("INFO:") || line.starts_with("WARNING:") || line.starts_with("ERROR:")) {
                       progress.message(fmt::format("{}: {}", ti_runner, printable(line)));
                     }
                   }});
  progress.finish();
  const Path log_file = config.run_dir / "inspect" / "tidlrunner.log";
  write_file(log_file, log);
  require_success(outcome, fmt::format("{} inspect (whole output in {})", ti_runner, log_file.string()));

  // The tool exits with 0 after a failed step too, so only its files tell.
  const WriteTimes after = frame_files(config.run_dir);
  const auto stale = std::ranges::count_if(
      after, [&](const auto& file) { return before.contains(file.first) && before.at(file.first) == file.second; });
  if (stale == 0 && !after.empty() && find_work_folder(config.run_dir)) return;
  fail_device("{} failed, though it exited with 0: {} holds {}. Its whole output is in {}{}", ti_runner,
              config.run_dir.string(), stale > 0 ? "the results of an earlier run" : "no results of an inference",
              log_file.string(), last_words(outcome));
}

}  // namespace layerscope::tidl
