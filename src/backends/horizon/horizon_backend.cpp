#include <algorithm>

#include <fmt/format.h>
#include "backends/dumps/manifest.h"
#include "backends/horizon/board_dumps.h"
#include "backends/horizon/layers.h"
#include "backends/horizon/source_nodes.h"
#include "backends/horizon/stage_model.h"
#include "backends/horizon/vec_diff.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"
#include "model/topology.h"
#include "result/repair.h"
#include "target/backend.h"

namespace layerscope::horizon {
namespace {

constexpr const char* quant_info_ending = "_quant_info.json";
constexpr const char* calibrated_ending = "_calibrated_model.onnx";

class HorizonTarget : public DumpTarget {
 public:
  HorizonTarget(TargetInfo info, std::vector<Path> folders, std::vector<DumpFile> files, Build build)
      : DumpTarget(std::move(info), std::move(folders), std::move(files)), build_(std::move(build)) {}

  Deployment deployment(const DeploymentRequest& request) override { return make_deployment(build_, request); }

  ModelGraph source_graph() const override {
    ModelGraph graph;
    for (const Node& node : calibrated_graph(build_.nodes).nodes)
      graph.nodes.push_back({node.name, node.op, node.inputs, node.outputs});
    return graph;
  }

 private:
  Build build_;
};

bool names_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

// Without the build's own files and its calibration data, which may lie among them.
std::vector<DumpFile> dumps_in(const std::vector<Path>& folders, const BuildPaths& paths) {
  std::vector<DumpFile> files = list_dump_files(folders);
  NameSet calibration;
  for (const Path& log : paths.logs) {
    for (const std::string& name : calibration_folders(read_text(log))) calibration.insert(name);
  }
  std::erase_if(files, [&](const DumpFile& file) {
    const Path path = folders.front() / file.file;
    if (calibration.contains(folder_name(path.parent_path()))) return true;
    const auto is_its_model = [&](const Path& quant_info) {
      return path.string() == replace_all(quant_info.string(), quant_info_ending, ".bin");
    };
    return extension_of(path) == ".hbir" || std::ranges::any_of(paths.quant_info, is_its_model) ||
           std::ranges::count(paths.logs, path) + std::ranges::count(paths.model_info, path) > 0;
  });
  return files;
}

bool holds_dumps(const Path& location) {
  return names_folder(location) && !dumps_in(find_sample_folders(location), find_build(location)).empty();
}

// Dumps say nothing of their build, so they take it from another target: its folder, its log or one of its models.
std::optional<Path> build_among_targets(const TargetRequest& request) {
  for (Path other : request.all_locations) {
    if (other == request.location) continue;
    if (!find_build(other).empty() && !holds_dumps(other)) return other;
    Path quant_info = replace_all(other.string(), calibrated_ending, quant_info_ending);
    if (quant_info != other && !find_build(quant_info).empty()) return quant_info;
  }
  return std::nullopt;
}

bool takes_build_from_others(const TargetRequest& request) {
  return find_build(request.location).empty() && build_among_targets(request) && !has_manifest(request.location) &&
         holds_dumps(request.location);
}

int recognize_horizon(const TargetRequest& request) {
  if (request.location.empty()) return 0;
  if (is_stage_model(request.location)) return 3;
  if (!find_build(request.location).empty() || takes_build_from_others(request)) return 2;
  if (!names_folder(request.location)) return 0;
  return std::ranges::any_of(list_dump_files(find_sample_folders(request.location).front()), is_board_dump) ? 2 : 0;
}

// True if a folder of dumps among the targets takes this build for its own.
bool only_describes_dumps(TargetRequest request) {
  const Path location = request.location;
  return std::ranges::any_of(request.all_locations, [&](const std::string& other) {
    request.location = other;
    return takes_build_from_others(request) && build_among_targets(request) == location;
  });
}

// A build's calibrated model has every rounding, which tells the quantizer's doing from the chip's. Null where the user
// names the stages.
std::shared_ptr<Target> calibrated_stage(TargetRequest request, const BuildPaths& paths, Notes& notes) try {
  if (!request.reference || !request.samples || paths.quant_info.empty()) return nullptr;
  request.location = replace_all(paths.quant_info.front().string(), quant_info_ending, calibrated_ending);
  const bool names_stages = std::ranges::any_of(request.all_locations, is_stage_model) ||
                            std::ranges::count_if(request.all_locations, holds_dumps) > 1;
  if (names_stages || !is_stage_model(request.location)) return nullptr;
  return open_stage_model(request);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::input) throw;
  notes.gap("Left out the calibrated model, which would show the weights and every rounding. {}", error.what());
  return nullptr;
}

std::vector<std::shared_ptr<Target>> open_horizon(const TargetRequest& request) {
  const Path location = request.location;
  if (is_stage_model(location)) return {open_stage_model(request)};
  if (only_describes_dumps(request)) return {};
  const Path described_by = takes_build_from_others(request) ? *build_among_targets(request) : location;
  const BuildPaths paths = find_build(described_by);
  Build build = read_build(described_by, paths);

  TargetInfo info{.name = folder_name(location), .kind = "horizon", .path = request.location, .notes = build.notes};
  std::vector<Path> folders;
  std::vector<DumpFile> files;
  if (request.reference && request.samples && names_folder(location)) {
    folders = order_sample_folders(location, request.samples->size(), info.notes);
    files = describe_board_dumps(folders, dumps_in(folders, paths), build.model_info, info.notes);
    describe_emulator_dumps(files, build);
  }
  const bool lacks_table = !paths.logs.empty() && build.log.nodes.empty() && build.nodes.empty();
  if (files.empty() && build.log.nodes.empty() && build.model_info.empty() && build.nodes.empty()) {
    if (lacks_table) {
      fail(
          "{}: the log stops before its node table, so the conversion did not finish. Its last lines may say why; run "
          "hb_mapper makertbin again",
          paths.logs.front().string());
    }
    fail("{}: found Horizon dumps, which need a model and inputs. Try: layerscope inspect MODEL.onnx {} --input PATH",
         request.location, request.location);
  }
  if (build.log.takes_nv12) {
    info.notes.gap(
        "This build takes NV12, which has one colour for every 2x2 pixels. The vendor's cosines leave that loss out.");
  }
  if (lacks_table) info.notes.gap("The Horizon log stops before its node table, so the layers' placement is unknown.");
  std::vector<std::shared_ptr<Target>> stages;
  if (auto calibrated = calibrated_stage(request, paths, info.notes)) stages.push_back(std::move(calibrated));
  stages.push_back(
      std::make_shared<HorizonTarget>(std::move(info), std::move(folders), std::move(files), std::move(build)));
  return stages;
}

// The converter sets a tensor's width by what its readers ask for.
std::string export_node_info(const std::vector<ExportedChange>& changes) {
  Json nodes = Json::object();
  for (const ExportedChange& change : changes) {
    if (change.kind != change_kind::sixteen_bits) continue;
    if (change.readers.empty()) nodes[change.node]["OutputType"] = "int16";
    // It knows numbers for the first two inputs only.
    for (const auto& [reader, slot] : change.readers)
      nodes[reader][slot < 2 ? fmt::format("InputType{}", slot) : "InputType"] = "int16";
  }
  for (const ExportedChange& change : changes) {
    if (change.to_float) nodes[change.node] = {{"ON", "CPU"}};
  }
  nodes.erase("");
  std::string entries;
  for (const auto& [node, keys] : nodes.items()) {
    if (keys.contains("InputType")) keys = {{"InputType", "int16"}};
    // JSON is YAML too.
    entries += "\n    " + yaml_string(node) + ": " + replace_all(replace_all(dump_json(keys), ":", ": "), ",", ", ");
  }
  const bool by_extremes = std::ranges::any_of(changes, &ExportedChange::by_extremes);
  return precision_export_header(changes) + "model_parameters:\n  node_info:" + (entries.empty() ? " {}" : entries) +
         "\n" + (by_extremes ? "calibration_parameters:\n  calibration_type: max\n  max_percentile: 1.0\n" : "");
}

}  // namespace
}  // namespace layerscope::horizon

namespace layerscope {

Backend horizon_backend() {
  return {.kind = "horizon",
          .recognize = horizon::recognize_horizon,
          .open = horizon::open_horizon,
          .standardize = horizon::standardize_reference,
          .diff_tool = horizon::vec_diff_tool(),
          .exports = {{"horizon_node_info.yaml", horizon::export_node_info}}};
}

}  // namespace layerscope
