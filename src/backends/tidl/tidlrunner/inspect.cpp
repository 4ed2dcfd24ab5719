#include "backends/tidl/tidlrunner/inspect.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/tidl/tidlrunner/real_tool.h"
#include "backends/tidl/tidlrunner/spreadsheet.h"
#include "backends/tidl/traces.h"
#include "base/error.h"
#include "base/text.h"
#include "commands/inspect.h"
#include "device/process.h"
#include "formats/model_file/model_file.h"
#include "report/html.h"

namespace layerscope::tidl {
namespace {

constexpr const char* ti_report_name = "modelinspector.html";
constexpr const char* ti_spreadsheet_name = "analyze.xlsx";

// An `inspect` that is ready to run.
struct InspectionPlan {
  InspectOptions options;
  InspectHooks hooks;
  Notes notes;
};

// TI's defaults are for colour images, and the user may not know that they apply.
void check_channel_means(const SampleOptions& samples, const Graph& model) {
  constexpr int64_t colours = 3;
  if (samples.inputs.empty() || model.inputs.empty() || !model.inputs[0].shape) return;
  const std::string extension = extension_of(samples.inputs[0]);
  const Shape& shape = *model.inputs[0].shape;
  const bool takes_colour = !is_fixed(shape) || std::ranges::count(shape, colours) > 0;
  if (takes_colour || (extension != ".png" && !extension.starts_with(".jp"))) return;
  if (std::ssize(samples.image.mean) == colours || std::ssize(samples.image.scale) == colours) {
    fail(
        "input_mean and input_scale have 3 values, ImageNet's by default, but the model's input is {}. Give one value "
        "for each of its channels with --input_mean and --input_scale",
        to_string(shape));
  }
}

SampleOptions config_samples(const Config& config, const Graph& model) {
  SampleOptions samples{.limit = config.frames, .image = config.image, .audio = config.audio};
  // With `input_optimization`, TI's copy of the model takes pixels and normalises them itself.
  if (!model.inputs.empty() && model.inputs[0].dtype == DType::u8) {
    samples.image.mean.clear();
    samples.image.scale.clear();
  }
  if (config.dataset.path.empty()) {
    samples.random = config.frames;
  } else {
    samples.inputs = dataset_files(config.dataset, Purpose::inference, config.frames);
  }
  check_channel_means(samples, model);
  return samples;
}

std::string why_simulated(const Arguments& options, const Config& config) {
  if (options.simulate) return "--simulate was given";
  return config.offload ? fmt::format("{} is not on PATH", ti_runner)
                        : "tidl_offload is false, which leaves nothing to compile";
}

InspectionPlan plan_simulation(const Arguments& options, const Config& config) {
  std::error_code ignored;
  if (!std::filesystem::exists(config.model, ignored)) {
    fail("{}: no such model. Download it (TI's configs keep its address in a .link file), or name it with --model_path",
         config.model.string());
  }
  InspectionPlan plan;
  plan.notes.gap("Simulated because {}. TI's own placement, accuracy and time will differ.",
                 why_simulated(options, config));
  std::vector<std::string> ignored_names = config.unread;
  std::ranges::copy_if(options.other_arguments, std::back_inserter(ignored_names),
                       [](const std::string& argument) { return argument.starts_with("--"); });
  if (!ignored_names.empty()) plan.notes.gap("The simulation ignores: {}.", join(ignored_names, ", "));
  if (config.dataset.path.empty()) {
    plan.notes.gap("No data was named, so the inputs are random and the accuracy means little. Give --data_path.");
  }
  const Graph model = load_model(config.model);
  plan.options = {.model = config.model.string(),
                  .samples = config_samples(config, model),
                  .settings = simulation_settings(config, model, plan.notes)};
  return plan;
}

InspectionPlan plan_from_ti_tools(const Arguments& options, Config config, Progress& progress) {
  run_ti_tools(options, config, progress);
  // The tools simplify the model, and the artifacts describe that copy.
  const Path copy = config.run_dir / "model" / config.model.filename();
  std::error_code ignored;
  InspectionPlan plan{.options = {.model = (std::filesystem::exists(copy, ignored) ? copy : config.model).string(),
                                  .targets = {config.run_dir.string()}}};
  if (!config.unread.empty()) plan.notes.fact("Left to {}: {}.", ti_runner, join(config.unread, ", "));

  const Graph model = load_model(plan.options.model);
  const Artifacts artifacts = read_artifacts(*find_work_folder(config.run_dir));
  const Traces traces = find_traces(artifacts, std::nullopt);
  plan.hooks.samples = traced_inputs(traces, model);
  if (plan.hooks.samples != nullptr) return plan;
  if (config.dataset.path.empty()) {
    plan.notes.gap(
        "TI's tools ran on random data and did not record it, so accuracy cannot be compared. Give --data_path.");
    plan.options.model = config.run_dir.string();
    plan.options.targets.clear();
  } else {
    plan.options.samples = config_samples(config, model);
    plan.notes.guess("The traces do not hold the model's inputs, so these were made again from the data set.");
  }
  return plan;
}

// Our file takes the name of TI's, which is kept beside it.
void keep_ti_file(const Path& file, bool (*is_ours)(std::string_view)) {
  std::error_code error;
  if (!std::filesystem::exists(file, error) || is_ours(MappedFile(file).bytes())) return;
  const Path kept = file.parent_path() / (file.stem().string() + "_ti" + file.extension().string());
  std::filesystem::rename(file, kept, error);
  if (error) fail("{}: cannot be renamed to {}: {}", file.string(), kept.string(), error.message());
}

int inspect_from_config(const Arguments& options, Progress& progress) {
  const Config config = load_config(options.flags);
  const bool simulate = options.simulate.value_or(!config.offload || !find_program(ti_runner));
  InspectionPlan plan = simulate ? plan_simulation(options, config) : plan_from_ti_tools(options, config, progress);
  const Path folder = config.run_dir / "inspect";
  plan.options.output = folder.string();
  plan.hooks.amend = [&](Result& result) {
    result.run.command = "tidl inspect";
    if (!config.task.empty()) result.declared_task = config.task;
    for (const Note& note : std::exchange(result.notes, {}))
      result.notes.add(Note{note.kind, replace_all(note.text, "--letterbox", "--resize_with_pad true")});
    result.notes.add_in_front(plan.notes);
    if (config.offload) return;
    for (Layer& layer : result.layers) {
      layer.reason = "tidl_offload is false";
      layer.fallback = Fallback::no_accelerator;
    }
  };

  Spreadsheet spreadsheet;
  if (simulate) {
    plan.hooks.on_sample = [&](const Sample&, const TensorMap& reference, const TensorMap& target) {
      spreadsheet.add_frame(reference, target);
    };
  }
  const Result result = inspect(plan.options, progress, plan.hooks);
  if (simulate) {
    keep_ti_file(config.run_dir / ti_spreadsheet_name, is_own_workbook);
    write_file(config.run_dir / ti_spreadsheet_name, format_workbook(spreadsheet.sheets(result)));
  }
  keep_ti_file(folder / ti_report_name, is_own_page);
  write_file(folder / ti_report_name, MappedFile(folder / "report.html").bytes());
  return conclude_run(result, folder.string(), progress, ti_report_name);
}

}  // namespace

Action define_inspect(Flags& flags) {
  const auto options = std::make_shared<Arguments>();
  flags.callback("--simulate", "", "Use the built-in quantizer even if tidlrunner-cli is on PATH",
                 [options](const std::string&) { options->simulate = true; });
  flags.callback("--no-simulate", "", "Use tidlrunner-cli, or fail",
                 [options](const std::string&) { options->simulate = false; });
  flags.group("As in tidlrunner-cli, which gets any other flags too");
  for (const RunnerFlag& flag : runner_flags()) {
    flags.callback(std::string("--") + flag.name, flag.value_name, flag.help,
                   [options, flag](const std::string& value) {
                     if (!flag.takes_several) options->flags.erase(flag.name);
                     options->flags[flag.name].push_back(value);
                   });
    if (flag.takes_several) flags.all.back().takes = FlagSpec::Takes::a_list;
  }
  flags.unknown = &options->other_arguments;
  return [options](Progress& progress) { return inspect_from_config(*options, progress); };
}

}  // namespace layerscope::tidl
