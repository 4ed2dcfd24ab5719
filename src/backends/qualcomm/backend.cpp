#include "target/backend.h"

#include <algorithm>

#include <cmath>
#include "backends/qualcomm/device_target.h"
#include "backends/qualcomm/input_list.h"
#include "backends/qualcomm/modelconverter/commands.h"
#include "backends/qualcomm/run_folder.h"
#include "backends/qualcomm/settings.h"
#include "base/error.h"
#include "base/json.h"
#include "device/fetch.h"

namespace layerscope {
namespace qualcomm {
namespace {

bool is_folder_request(const TargetRequest& request) {
  std::error_code ignored;
  return std::filesystem::is_directory(request.location, ignored);
}

// A URL need not end in ".dlc" if it is to run on a device.
bool is_dlc_request(const TargetRequest& request) {
  return is_dlc(request.location) || (is_url(request.location) && setting(request.settings, "device"));
}

// The user's files, and those at the location.
std::vector<MetadataFile> all_metadata(const TargetRequest& request) {
  std::vector<MetadataFile> files = metadata_option(request.settings);
  if (is_folder_request(request)) {
    std::ranges::move(find_run_metadata(request.location), std::back_inserter(files));
  } else if (const std::optional<FileKind> kind = kind_of_file(request.location)) {
    files.push_back({request.location, *kind, true});
  }
  return files;
}

// An input list and the target both need the model, which is fetched and described once while either holds it.
std::shared_ptr<const DlcModel> shared_model(const TargetRequest& request) {
  thread_local std::weak_ptr<const DlcModel> last;
  thread_local std::pair<std::string, Settings> last_request;
  std::shared_ptr<const DlcModel> model = last.lock();
  if (model && last_request == std::pair(request.location, request.settings)) return model;
  model = std::make_shared<DlcModel>(request.location, metadata_option(request.settings), *request.progress);
  last = model;
  last_request = {request.location, request.settings};
  return model;
}

int recognize_request(const TargetRequest& request) {
  if (is_dlc_request(request)) return 2;
  if (!is_folder_request(request)) return kind_of_file(request.location) ? 2 : 0;
  // Bare dumps need nothing from here, unless the run skipped a sample and the others must keep their numbers.
  const auto is_skipped = [](const Path& result) { return !std::filesystem::exists(result); };
  const bool has_marks = setting(request.settings, "metadata") || !find_run_metadata(request.location).empty() ||
                         (request.reference && std::ranges::any_of(find_result_folders(request.location), is_skipped));
  return has_marks ? 2 : 0;
}

std::shared_ptr<Target> open_dlc(const TargetRequest& request) {
  const std::optional<std::string> address = setting(request.settings, "device");
  if (!address) {
    if (request.samples && !request.encodings_suffice) {
      fail(
          "{} runs only on a device: add --device adb, adb:SERIAL, ssh:USER@HOST or local; or leave out the inputs to "
          "see its layers alone",
          public_form(request.location));
    }
    const std::shared_ptr<const DlcModel> model = shared_model(request);
    return open_description(model->info(), model->network(), load_profile(metadata_option(request.settings)));
  }
  if (!request.reference || !request.samples) {
    fail("running on a device needs the float model and inputs: layerscope inspect MODEL.onnx MODEL.dlc --input PATH");
  }
  const RunnerOptions options = runner_options(request.settings);
  const std::shared_ptr<Transport> transport = connect_device(*address);
  return open_device_target(std::make_shared<SnpeRunner>(shared_model(request), transport, options),
                            *request.reference);
}

std::vector<std::shared_ptr<Target>> open_request(const TargetRequest& request) {
  if (is_dlc_request(request)) return {open_dlc(request)};
  const std::vector<MetadataFile> files = all_metadata(request);
  if (is_folder_request(request)) {
    const auto expected = request.samples ? std::optional(request.samples->size()) : std::nullopt;
    return {open_run_folder(request.location, files, expected)};
  }
  const TargetInfo info{.name = file_name_of(request.location), .path = request.location};
  return {open_description(info, load_network(files), load_profile(files))};
}

std::shared_ptr<const SampleSource> listed_samples(const TargetRequest& request) {
  const std::optional<std::string> list = setting(request.settings, "input-list");
  if (!list) return nullptr;
  if (!request.reference) fail("--input-list needs the float model: layerscope inspect MODEL.onnx TARGET");
  if (!is_dlc_request(request)) return open_input_list(*list, *request.reference, load_network(all_metadata(request)));
  const std::shared_ptr<const DlcModel> model = shared_model(request);
  const auto both = std::make_shared<std::pair<std::shared_ptr<const DlcModel>, std::shared_ptr<const SampleSource>>>(
      model, open_input_list(*list, *request.reference, model->network()));
  return {both, both->second.get()};
}

// The codes are unsigned, with real = (code + offset) * scale.
Json override_entries(const std::optional<Encoding>& encoding, bool symmetric) {
  Json entries = Json::array();
  if (!encoding) entries.push_back({{"bitwidth", 32}, {"dtype", "float"}});
  for (size_t i = 0; encoding && i < encoding->scale.size(); ++i) {
    const auto [lowest, highest] = encoding->range(i);
    entries.push_back({{"bitwidth", bit_width(encoding->dtype)},
                       {"dtype", "int"},
                       {"is_symmetric", symmetric ? "True" : "False"},
                       {"min", lowest},
                       {"max", highest},
                       {"scale", encoding->scale[i]},
                       {"offset", std::llround(lowest / encoding->scale[i])}});
  }
  return entries;
}

std::string export_overrides(const std::vector<ExportedChange>& changes) {
  Json file = {{"version", "0.6.1"}, {"activation_encodings", Json::object()}, {"param_encodings", Json::object()}};
  for (const ExportedChange& change : changes) {
    Json& group = file[change.of_weights ? "param_encodings" : "activation_encodings"];
    for (const std::string& tensor : change.encoded)
      group[tensor] = override_entries(change.encoding, change.symmetric);
  }
  return dump_json(file, 2) + "\n";
}

}  // namespace
}  // namespace qualcomm

Backend qualcomm_backend() {
  std::vector<OptionSpec> options = {
      {"device", "ADDRESS", "Where a DLC runs: adb[:SERIAL], ssh:[USER@]HOST[:PORT] or local", false, true},
      {"input-list", "FILE", "The inputs, as a list of raw files for snpe-net-run or qnn-net-run", true},

  };
  std::ranges::move(qualcomm::runner_option_specs(), std::back_inserter(options));
  return {.kind = "qualcomm",
          .options = options,
          .recognize = qualcomm::recognize_request,
          .open = qualcomm::open_request,
          .samples = qualcomm::listed_samples,
          .commands = {qualcomm::analyze_command(), qualcomm::visualize_command()},
          .calls = qualcomm::analyzer_calls(),
          .exports = {{"qualcomm_overrides.json", qualcomm::export_overrides}}};
}

}  // namespace layerscope
