#include <fmt/format.h>

#include "backends/qualcomm/device_target.h"
#include "backends/qualcomm/run_folder.h"
#include "backends/qualcomm/sdk_tools.h"
#include "backends/qualcomm/settings.h"
#include "base/error.h"
#include "base/text.h"
#include "commands/inspect.h"
#include "commands/rvc4.h"
#include "commands/rvc4/image_folders.h"
#include "commands/rvc4/tables.h"
#include "device/fetch.h"
#include "formats/onnx/onnx_file.h"

namespace layerscope {
namespace {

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

}  // namespace

struct Rvc4Analyzer::State {
  State(const Rvc4Options& given, Progress& progress)
      : options(given),
        folder(analysis_folder(given)),
        runner_options(qualcomm::runner_options(given.settings)),
        images(given.image_dirs, given.image_subset, progress),
        transport(connect_rvc4(given, progress)),
        model(std::make_shared<qualcomm::DlcModel>(given.dlc_model_path, qualcomm::metadata_option(given.settings),
                                                   progress)) {}

  qualcomm::Profile time_without_reference(Progress& progress) const {
    Graph inputs = qualcomm::inputs_of(model->network(), false);
    std::shared_ptr<const SampleSource> samples;
    try {
      samples = images.samples_for(inputs);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      // Arrays may have been saved for the ONNX model.
      inputs = qualcomm::inputs_of(model->network(), true);
      samples = images.samples_for(inputs);
    }
    Notes unused_notes;
    const std::vector<qualcomm::InputLink> links = qualcomm::link_inputs(inputs, model->network(), unused_notes);
    return qualcomm::SnpeRunner(model, transport, runner_options).time(links, *samples, samples->size(), progress);
  }

  Rvc4Options options;
  Path folder;
  qualcomm::RunnerOptions runner_options;
  rvc4::ImageFolders images;
  std::shared_ptr<Transport> transport;
  std::shared_ptr<const qualcomm::DlcModel> model;
  std::optional<qualcomm::Profile> unwritten_times;  // Measured for the report on the outputs.
  bool has_report = false;
};

std::vector<OptionSpec> rvc4_option_specs() {
  std::vector<OptionSpec> specs = qualcomm::runner_option_specs();
  specs.push_back(qualcomm::metadata_option_spec());
  return specs;
}

Rvc4Analyzer::Rvc4Analyzer(const Rvc4Options& options, Progress& progress)
    : state_(std::make_unique<State>(options, progress)) {}
Rvc4Analyzer::~Rvc4Analyzer() = default;

const Path& Rvc4Analyzer::output_folder() const { return state_->folder; }

Result Rvc4Analyzer::analyze_layer_outputs(const std::string& onnx_model_path, Progress& progress) {
  State& state = *state_;
  const TempFolder downloads;
  const Path onnx = fetch_file(onnx_model_path, downloads.path(), progress);
  const Graph reference = load_onnx(onnx);
  InspectHooks hooks{.samples = state.images.samples_for(reference)};
  const auto runner = std::make_shared<qualcomm::SnpeRunner>(state.model, state.transport, state.runner_options);
  const auto time_every_sample = [&](const auto& links, const SampleSource& samples, Progress& shown) {
    return state.unwritten_times.emplace(runner->time(links, samples, samples.size(), shown));
  };
  hooks.target = [&](const TargetRequest&) {
    return qualcomm::open_device_target(runner, reference, time_every_sample);
  };
  rvc4::ComparisonTable table;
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
  write_file(state.folder / (lacks_samples ? "layer_comparison.partial.csv" : rvc4::comparison_file),
             table.csv(result));
  state.has_report = true;
  return result;
}

Result Rvc4Analyzer::analyze_layer_cycles(Progress& progress) {
  State& state = *state_;
  std::optional<qualcomm::Profile> profile = std::exchange(state.unwritten_times, std::nullopt);
  if (!profile) {
    if (!find_program(qualcomm::snpe_log_viewer)) {
      fail_device(
          "the cycles need {}, which is not on PATH; source the SDK's bin/envsetup.sh, or pass "
          "--no-analyze-cycles",
          qualcomm::snpe_log_viewer);
    }
    profile = state.time_without_reference(progress);
  }
  if (profile->layers.empty())
    fail_device("the device's log has no times per layer; it needs --profiling_level detailed");
  write_file(state.folder / rvc4::cycles_file, rvc4::cycles_csv(*profile));

  InspectHooks hooks;
  hooks.target = [&](const TargetRequest&) {
    return qualcomm::open_description(state.model->info(), state.model->network(), *profile);
  };
  hooks.amend = [&](Result& result) { result.device = state.transport->name(); };
  return inspect({.model = state.model->file().string(), .output = state.has_report ? "" : state.folder.string()},
                 progress, hooks);
}

}  // namespace layerscope
