#include <fmt/format.h>

#include "backends/qualcomm/device_target.h"
#include "backends/qualcomm/modelconverter/commands.h"
#include "backends/qualcomm/modelconverter/image_folders.h"
#include "backends/qualcomm/modelconverter/tables.h"
#include "backends/qualcomm/run_folder.h"
#include "backends/qualcomm/sdk_tools.h"
#include "backends/qualcomm/settings.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "commands/inspect.h"
#include "device/fetch.h"
#include "formats/onnx/onnx_file.h"

namespace layerscope::qualcomm {
namespace {

struct Rvc4Options {
  std::string device_ip;  // For ssh: [USER@]HOST[:PORT], as root by default.
  std::string device_id;  // For adb.
  std::string dlc_model_path;
  std::vector<std::string> image_dirs;  // {DIR}, or {NAME, DIR, NAME, DIR, ...}.
  std::optional<int64_t> image_subset;
  bool cycles = true;  // Whether the report on the outputs has times as well.
  std::string output;  // Empty for output/analysis/<the DLC's stem>.
  Settings settings;
  LAYERSCOPE_FIELDS(device_ip, device_id, dlc_model_path, image_dirs, image_subset, cycles, output, settings);
};

// A decimal device id is the adb serial in hexadecimal; but a serial may consist of digits too.
std::vector<std::string> serials_of_device_id(const std::string& id) {
  const bool is_decimal = id.find_first_not_of("0123456789") == std::string::npos;
  const std::optional<int64_t> number = is_decimal ? parse_int(id) : std::nullopt;
  if (number) return {fmt::format("{:x}", *number), id};
  return id.empty() ? std::vector<std::string>{} : std::vector{id};
}

std::shared_ptr<Transport> connect_rvc4(const Rvc4Options& options, Progress& progress) {
  if (options.device_ip.empty()) return connect_adb(serials_of_device_id(options.device_id), true);
  if (!options.device_id.empty()) {
    try {
      return connect_adb(serials_of_device_id(options.device_id), true);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::device) throw;
      progress.message(fmt::format("{}. Using ssh to {}.", error.what(), options.device_ip));
    }
  }
  return connect_ssh(options.device_ip.find('@') == std::string::npos ? "root@" + options.device_ip
                                                                      : options.device_ip);
}

Path analysis_folder(const Rvc4Options& options) {
  if (!options.output.empty()) return options.output;
  const Path name = file_name_of(options.dlc_model_path);
  return Path("output") / "analysis" / (stays_inside(name.stem().string()) ? name.stem() : name);
}

// Connects, and reads the DLC. Between analyses it keeps nothing on the device.
struct Analyzer {
  Analyzer(const Rvc4Options& given, Progress& progress)
      : options(given),
        folder(analysis_folder(given)),
        running(runner_options(given.settings)),
        images(given.image_dirs, given.image_subset, progress),
        transport(connect_rvc4(given, progress)),
        model(std::make_shared<DlcModel>(given.dlc_model_path, metadata_option(given.settings), progress)) {}

  Profile time_without_reference(Progress& progress) const {
    Graph inputs = inputs_of(model->network(), false);
    std::shared_ptr<const SampleSource> samples;
    try {
      samples = images.samples_for(inputs);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      // Arrays may have been saved for the ONNX model.
      inputs = inputs_of(model->network(), true);
      samples = images.samples_for(inputs);
    }
    Notes unused_notes;
    const std::vector<InputLink> links = link_inputs(inputs, model->network(), unused_notes);
    return SnpeRunner(model, transport, running).time(links, *samples, samples->size(), progress);
  }

  Rvc4Options options;
  Path folder;
  RunnerOptions running;
  ImageFolders images;
  std::shared_ptr<Transport> transport;
  std::shared_ptr<const DlcModel> model;
  std::optional<Profile> unwritten_times;  // Measured for the report on the outputs.
  bool has_report = false;
};

// Writes layer_comparison.csv, with the result and the report. If the device fails on the way, the result has
// `run.partial` set and the table is layer_comparison.partial.csv.
Result analyze_outputs(Analyzer& state, const std::string& onnx_model_path, Progress& progress) {
  const TempFolder downloads;
  const Path onnx = fetch_file(onnx_model_path, downloads.path(), progress);
  const Graph reference = load_onnx(onnx);
  InspectHooks hooks{.samples = state.images.samples_for(reference)};
  const auto runner = std::make_shared<SnpeRunner>(state.model, state.transport, state.running);
  const auto time_every_sample = [&](const auto& links, const SampleSource& samples, Progress& shown) {
    return state.unwritten_times.emplace(runner->time(links, samples, samples.size(), shown));
  };
  hooks.target = [&](const TargetRequest&) { return open_device_target(runner, reference, time_every_sample); };
  ComparisonTable table;
  hooks.on_sample = [&](const Sample&, const TensorMap& wanted, const TensorMap& found) { table.add(wanted, found); };
  hooks.amend = [&](Result& result) {
    // Advice on preprocessing flags is of no use where the preprocessing is fixed.
    const Notes on_samples = hooks.samples->notes();
    for (const Note& note : std::exchange(result.notes, {})) {
      if (!on_samples.contains(note.text) || note.text.find(" --") == std::string::npos) result.notes.add(note);
    }
    result.notes.add(table.notes(result));
  };

  Result result = inspect({.model = onnx.string(),
                           .targets = {state.model->info().path},
                           .output = state.folder.string(),
                           .timing = state.options.cycles},
                          progress, hooks);
  const bool lacks_samples = std::cmp_less(result.samples, hooks.samples->size());
  write_file(state.folder / (lacks_samples ? "layer_comparison.partial.csv" : comparison_file), table.csv(result));
  state.has_report = true;
  return result;
}

// Writes layer_cycles.csv; also a result and a report, unless the outputs were analyzed before.
Result analyze_cycles(Analyzer& state, Progress& progress) {
  std::optional<Profile> profile = std::exchange(state.unwritten_times, std::nullopt);
  if (!profile) {
    if (!find_program(snpe_log_viewer)) {
      fail_device(
          "the cycles need {}, which is not on PATH; source the SDK's bin/envsetup.sh, or pass "
          "--no-analyze-cycles",
          snpe_log_viewer);
    }
    profile = state.time_without_reference(progress);
  }
  if (profile->layers.empty())
    fail_device("the device's log has no times per layer; it needs --profiling_level detailed");
  write_file(state.folder / cycles_file, cycles_csv(*profile));

  InspectHooks hooks;
  hooks.target = [&](const TargetRequest&) {
    return open_description(state.model->info(), state.model->network(), *profile);
  };
  hooks.amend = [&](Result& result) { result.device = state.transport->name(); };
  return inspect({.model = state.model->file().string(), .output = state.has_report ? "" : state.folder.string()},
                 progress, hooks);
}

struct AnalyzeArguments : Rvc4Options {
  std::string onnx_model_path;
  bool outputs = true;
};

int analyze(const AnalyzeArguments& arguments, Progress& progress) {
  if (!arguments.outputs && !arguments.cycles) fail("both analyses are turned off, so there is nothing to do");
  if (arguments.outputs && arguments.onnx_model_path.empty()) {
    fail("--onnx-model-path is required, unless you pass --no-analyze-outputs");
  }
  Analyzer analyzer(arguments, progress);
  const std::string folder = analyzer.folder.string();
  if (!arguments.outputs) return conclude_run(analyze_cycles(analyzer, progress), folder, progress);
  const int status = conclude_run(analyze_outputs(analyzer, arguments.onnx_model_path, progress), folder, progress);
  if (status == 0 && arguments.cycles) analyze_cycles(analyzer, progress);
  return status;
}

Action define_analyze(Flags& flags) {
  const auto options = std::make_shared<AnalyzeArguments>();
  flags.option("--dlc-model-path", options->dlc_model_path, "PATH", "The DLC, as a path or a URL");
  flags.required();
  flags.option("--onnx-model-path", options->onnx_model_path, "PATH",
               "The model that was converted: intermediate_outputs/NAME-modified.onnx");
  flags.list("--image-dirs", options->image_dirs, "[NAME] DIR",
             "A folder of images or .npy files, or NAME DIR for each input");
  flags.required();
  flags.option("--image-subset", options->image_subset, "N", "Only the first N files of each folder");
  flags.option("--device-id", options->device_id, "ID", "The device's id or adb serial (default: the only adb device)");
  flags.option("--device-ip", options->device_ip, "HOST", "Use ssh, to [USER@]HOST[:PORT]; the default user is root");
  flags.toggle("--analyze-outputs,!--no-analyze-outputs", options->outputs,
               "Write layer_comparison.csv (on by default)");
  flags.toggle("--analyze-cycles,!--no-analyze-cycles", options->cycles, "Write layer_cycles.csv (on by default)");
  flags.group("Beyond modelconverter");
  flags.option("-o,--output", options->output, "DIR", "Default: output/analysis/<the DLC's stem>");
  for (const OptionSpec& option : runner_option_specs()) flags.setting(option, options->settings);
  return [options](Progress& progress) { return analyze(*options, progress); };
}

Analyzer& kept_analyzer(std::any& kept) { return *std::any_cast<std::shared_ptr<Analyzer>>(kept); }

std::string call_connect(const std::string& request, std::any& kept, Progress& progress) {
  Rvc4Options options;
  from_json(parse_json(request, "the call").at("options"), options, "options");
  kept = std::make_shared<Analyzer>(options, progress);
  return kept_analyzer(kept).folder.string();
}

std::string call_outputs(const std::string& request, std::any& kept, Progress& progress) {
  return result_to_json(analyze_outputs(kept_analyzer(kept), parse_json(request, "the call").at("model"), progress));
}

std::string call_cycles(const std::string& /*request*/, std::any& kept, Progress& progress) {
  return result_to_json(analyze_cycles(kept_analyzer(kept), progress));
}

}  // namespace

Command analyze_command() {
  return {"rvc4 analyze", "In place of `modelconverter analyze`: a DLC on an RVC4, by layer", define_analyze};
}

std::map<std::string, HostCall> analyzer_calls() {
  return {{"RVC4Analyzer", {call_connect, dump_json(to_json(Rvc4Options{}))}},
          {"analyze_layer_outputs", {call_outputs}},
          {"analyze_layer_cycles", {call_cycles}}};
}

}  // namespace layerscope::qualcomm
