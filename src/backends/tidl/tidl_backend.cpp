#include <fmt/format.h>

#include <algorithm>

#include "backends/tidl/deployment.h"
#include "backends/tidl/layer_work.h"
#include "backends/tidl/measured.h"
#include "backends/tidl/tidlrunner/inspect.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"
#include "model/cost.h"
#include "model/operators.h"
#include "result/repair.h"
#include "target/backend.h"

namespace layerscope::tidl {
namespace {

constexpr const char* traces_option = "tidl-traces";
constexpr const char* profile_option = "device-profile";
// The C7x's clock on TI's evaluation boards, for cycles of a device that is not known.
constexpr double usual_clock_mhz = 1000;

// One compilation, with its traces if it has any.
class TidlTarget : public Target {
 public:
  TidlTarget(TargetInfo info, Artifacts artifacts, Traces traces, std::optional<DeviceProfile> profile,
             const Graph* reference)
      : info_(std::move(info)),
        artifacts_(std::move(artifacts)),
        traces_(std::move(traces)),
        profile_(std::move(profile)) {
    for (const DumpFile& file : traces_.files) files_.push_back({file, false});
    if (reference != nullptr) add_outputs(*reference);
    for (const RecordedFile& file : files_) info_.tensors.push_back(file.dump.tensor);
    if (!files_.empty()) info_.sample_count = traces_.files.empty() ? output_frames_.size() : traces_.frames.size();
    info_.concurrent = true;
    info_.takes_inputs = false;
  }

  const TargetInfo& info() const override { return info_; }

  void select(const std::vector<std::string>& tensors) override {
    for (RecordedFile& file : files_) file.selected = std::ranges::count(tensors, file.dump.tensor.name) > 0;
  }

  std::vector<TensorMap> run(std::span<const Sample> samples) override {
    std::vector<TensorMap> results;
    for (const Sample& sample : samples) {
      TensorMap& values = results.emplace_back();
      for (const RecordedFile& file : files_) {
        const std::vector<Path>& frames = file.is_output ? output_frames_ : traces_.frames;
        if (!file.selected || sample.index >= frames.size()) continue;
        if (auto value = read_dump(frames[sample.index], file.dump)) values[file.dump.tensor.name] = std::move(*value);
      }
    }
    return results;
  }

  Deployment deployment(const DeploymentRequest& request) override {
    return describe_deployment(artifacts_, traces_, profile_, request);
  }

  ModelGraph source_graph() const override {
    // Only the layers know of weights and MACs. Each layer's count for its first node.
    std::map<std::string, NodeCost> costs;
    for (const Layer& layer : describe_deployment(artifacts_, traces_, std::nullopt, {}).layers) {
      if (layer.parameters && !layer.nodes.empty())
        costs[layer.nodes[0]] = {.macs = layer.macs.value_or(0), .parameters = *layer.parameters};
    }
    ModelGraph graph;
    for (const SourceNode& node : artifacts_.nodes) {
      const NodeCost cost = costs[node.name];
      graph.macs += cost.macs;
      graph.parameters += cost.parameters;
      graph.nodes.push_back({.name = node.name,
                             .op = node.op,
                             .inputs = node.inputs,
                             .outputs = node.outputs,
                             .macs = cost.macs,
                             .parameters = cost.parameters,
                             .macs_unknown = cost.macs == 0 && is(node.op, trait::product | trait::recurrent)});
    }
    return graph;
  }

 private:
  struct RecordedFile {
    DumpFile dump;
    bool is_output = false;
    bool selected = true;
  };

  // An output that a node on the CPU makes has no trace, but tidlrunner-cli saves it, always as float32.
  void add_outputs(const Graph& reference) {
    const Path folder = artifacts_.folder.root / "outputs_";
    std::error_code ignored;
    if (traces_.from_elsewhere || !std::filesystem::is_directory(folder, ignored)) return;
    // TVM's traces have other names, so only its last operator shows whether they reach the outputs.
    const bool ends_in_subgraph = !artifacts_.nodes.empty() && artifacts_.nodes.back().subgraph;
    if (artifacts_.from_tvm && ends_in_subgraph && reference.outputs.size() == 1 && !traces_.files.empty()) return;
    output_frames_ = list_folder(folder);
    std::erase_if(output_frames_, [&](const Path& frame) { return !std::filesystem::is_directory(frame, ignored); });
    // By name, as either folder may have lost a frame.
    if (!traces_.files.empty() && (traces_.frames.size() > 1 || output_frames_.size() > 1)) {
      output_frames_.clear();
      for (const Path& frame : traces_.frames) output_frames_.push_back(folder / frame.filename());
    }
    for (const ValueInfo& output : reference.outputs) {
      const std::string file = replace_all(output.name, "/", "_") + ".bin";
      const bool traced = std::ranges::any_of(traces_.files, [&](const DumpFile& trace) {
        return std::ranges::count(trace.tensor.aliases, output.name) > 0;
      });
      const auto holds_it = [&](const Path& frame) { return std::filesystem::is_regular_file(frame / file, ignored); };
      if (traced || std::ranges::none_of(output_frames_, holds_it)) continue;
      TargetTensor tensor{.name = output.name, .dtype = DType::f32};
      if (output.shape && is_fixed(*output.shape)) tensor.shape = output.shape;
      files_.push_back({{.tensor = std::move(tensor), .file = file}, true});
    }
  }

  TargetInfo info_;
  Artifacts artifacts_;
  Traces traces_;
  std::optional<DeviceProfile> profile_;
  std::vector<RecordedFile> files_;
  std::vector<Path> output_frames_;
};

std::optional<Path> chosen_traces(const TargetRequest& request) {
  const std::optional<std::string> path = setting(request.settings, traces_option);
  std::error_code ignored;
  if (path && !std::filesystem::is_directory(*path, ignored)) fail("--{} {}: no such folder", traces_option, *path);
  return path;
}

// A board's console is saved under any name, so the logs and text files beside the artifacts are searched too.
std::vector<Path> cycle_files(const WorkFolder& work, const Traces& traces, const std::optional<Path>& chosen) {
  std::vector<Path> folders = traces.frames;
  for (const Path& folder : {chosen.value_or(work.root), work.root, work.artifacts, work.root / "traces_"}) {
    if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  std::vector<Path> files;
  for (const Path& folder : folders) {
    for (const char* ending : {"perf.csv", ".log", ".txt"}) {
      std::ranges::copy(files_ending(folder, ending), std::back_inserter(files));
    }
  }
  return files;
}

Notes notes_on_what_is_missing(const Artifacts& artifacts, const Traces& traces, const TargetRequest& request,
                               bool has_profile) {
  Notes notes;
  if (artifacts.nets.empty()) return notes;
  if (traces.files.empty()) {
    notes.gap(
        "There are no layer traces, so the layers' accuracy is not known. Run the model with debug_level 4 (3 for "
        "integers only) and move each frame's /tmp/tidl_trace_* into traces_/0, traces_/1, ... beside artifacts/, or "
        "name their folder with --tidl-traces. `layerscope tidl inspect` does all of this.");
  }
  if (request.reference == nullptr) {
    const std::vector<Path> models = files_ending(artifacts.folder.root / "model", ".onnx");
    notes.gap("Accuracy and its diagnosis need the float model{} too: layerscope inspect {} {}{}",
              traces.input_files.empty() ? " and the traced frames' inputs" : "",
              models.empty() ? "MODEL.onnx" : models[0].string(), request.location,
              traces.input_files.empty() ? " --input PATH" : "");
  }
  const auto is_timed = [](const Net& net) {
    return std::ranges::any_of(net.layers, [](const NetLayer& layer) { return !layer.times.empty(); });
  };
  if (std::ranges::none_of(artifacts.nets, is_timed)) {
    notes.gap(
        "There are no cycles from TI's tools: old releases and 32-bit builds make no estimate. To add a board's, run "
        "with debug_level 1 and save its console as a .log file beside artifacts/.{}",
        has_profile ? "" : " For a roofline, name the device with --device-profile.");
  }
  return notes;
}

std::string stage_name(const Artifacts& artifacts) {
  if (artifacts.nets.empty()) return "TI runtime without offload";
  const std::optional<int64_t> bits = artifacts.nets[0].bits() ? artifacts.nets[0].bits() : artifacts.session.bits;
  if (!bits) return "TIDL";
  return *bits == 32 ? "TIDL import (32-bit)" : fmt::format("TIDL quantization ({}-bit)", *bits);
}

Traces traces_for(const Artifacts& artifacts, const std::optional<Path>& chosen, const TargetRequest& request) {
  Traces traces = find_traces(artifacts, chosen);
  if (request.samples) traces.frames = with_missing_samples(traces.frames, request.samples->size(), traces.notes);
  return traces;
}

// The same model imported without quantization, which tidlrunner-cli leaves in `tidl32/`. Null unless it was traced
// on the same frames. As the rest can do without it, its faults only go into the notes of the quantized run.
std::shared_ptr<Target> open_float_import(const WorkFolder& work, Traces& quantized, const TargetRequest& request) try {
  const std::optional<WorkFolder> folder = find_work_folder(work.root / "tidl32");
  if (!folder || !request.reference || quantized.files.empty() || quantized.from_elsewhere) return nullptr;
  Artifacts artifacts = read_artifacts(*folder);
  Traces traces = traces_for(artifacts, std::nullopt, request);
  const auto names = [](const Path& frame) { return frame.filename(); };
  const bool alone = traces.frames.size() == 1 && quantized.frames.size() == 1;
  if (traces.files.empty() || !(alone || std::ranges::equal(traces.frames, quantized.frames, {}, names, names))) {
    fail("{}: found traces of {}, expected those of the same frames as the quantized run", folder->root.string(),
         count_of(traces.files.empty() ? 0 : traces.frames.size(), "frame"));
  }
  TargetInfo info{.name = "TIDL import (32-bit)", .kind = "tidl", .path = folder->root.string(), .notes = traces.notes};
  return std::make_shared<TidlTarget>(std::move(info), std::move(artifacts), std::move(traces), std::nullopt,
                                      request.reference.get());
} catch (const Error& error) {
  if (error.kind() == ErrorKind::cancelled) throw;
  quantized.notes.gap("Left out the 32-bit run, which tells a faulty import from quantization. {}", error.what());
  return nullptr;
}

std::vector<std::shared_ptr<Target>> open_work_folder(const TargetRequest& request) {
  const WorkFolder work = find_work_folder(request.location).value();
  Artifacts artifacts = read_artifacts(work);
  const std::optional<Path> chosen = chosen_traces(request);
  Traces traces = traces_for(artifacts, chosen, request);
  std::vector<std::shared_ptr<Target>> stages;
  if (std::shared_ptr<Target> imported = open_float_import(work, traces, request))
    stages.push_back(std::move(imported));
  std::optional<DeviceProfile> profile = profile_for(artifacts, setting(request.settings, profile_option));
  const double clock_mhz = profile && profile->accelerator ? profile->accelerator->clock_mhz : usual_clock_mhz;
  add_measured_cycles(cycle_files(work, traces, chosen), clock_mhz, artifacts);

  TargetInfo info{.name = stage_name(artifacts), .kind = "tidl", .path = request.location};
  for (const auto& notes :
       {notes_on_what_is_missing(artifacts, traces, request, profile.has_value()), artifacts.notes, traces.notes}) {
    info.notes.add(notes);
  }
  if (request.reference == nullptr) traces.files.clear();
  stages.push_back(std::make_shared<TidlTarget>(std::move(info), std::move(artifacts), std::move(traces),
                                                std::move(profile), request.reference.get()));
  return stages;
}

std::shared_ptr<const SampleSource> open_traced_inputs(const TargetRequest& request) {
  const std::optional<WorkFolder> work = find_work_folder(request.location);
  if (!work || request.reference == nullptr || request.samples != nullptr) return nullptr;
  return traced_inputs(find_traces(read_artifacts(*work), chosen_traces(request)), *request.reference);
}

std::string export_runtime_options(const std::vector<ExportedChange>& changes) {
  std::map<std::string, std::vector<std::string>> lists;
  const auto add = [&](const char* key, const std::string& name) {
    if (!name.empty() && std::ranges::count(lists[key], name) == 0) lists[key].push_back(name);
  };
  for (const ExportedChange& change : changes) {
    if (change.to_float) add("deny_list:layer_name", change.node);
    if (change.kind != change_kind::sixteen_bits) continue;
    add(change.of_weights ? "advanced_options:params_16bit_names_list"
                          : "advanced_options:output_feature_16bit_names_list",
        change.layer);
  }
  std::string options;
  for (const auto& [key, names] : lists) options += "\n    " + key + ": " + yaml_string(join(names, ","));
  return precision_export_header(changes) + "session:\n  runtime_options:" + (options.empty() ? " {}" : options) + "\n";
}

}  // namespace
}  // namespace layerscope::tidl

namespace layerscope {

Backend tidl_backend() {
  return {
      .kind = "tidl",
      .options = {{tidl::traces_option, "DIR", "TIDL traces and cycle logs that are outside the work folder"}},
      .recognize = [](const TargetRequest& request) { return tidl::find_work_folder(request.location) ? 2 : 0; },
      .open = tidl::open_work_folder,
      .samples = tidl::open_traced_inputs,
      .commands = {{"tidl inspect", "Inspect a model from its TI config, as tidlrunner-cli does", tidl::define_inspect},
                   {"tidl analyze", "The same as tidl inspect", tidl::define_inspect}},
      .exports = {{"tidl_options.yaml", tidl::export_runtime_options}}};
}

}  // namespace layerscope
