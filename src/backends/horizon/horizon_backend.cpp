#include <algorithm>

#include "backends/horizon/board_dumps.h"
#include "backends/horizon/layers.h"
#include "backends/horizon/stage_model.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "result/repair.h"
#include "target/backend.h"

namespace layerscope::horizon {
namespace {

class HorizonTarget : public DumpTarget {
 public:
  HorizonTarget(TargetInfo info, std::vector<Path> folders, std::vector<DumpFile> files, MapperLog log,
                std::vector<ModelTensor> model_info)
      : DumpTarget(std::move(info), std::move(folders), std::move(files)),
        log_(std::move(log)),
        model_info_(std::move(model_info)) {}

  Deployment deployment(const DeploymentRequest& request) override {
    return make_deployment(log_, model_info_, request.reference);
  }

 private:
  MapperLog log_;
  std::vector<ModelTensor> model_info_;
};

struct Logs {
  std::vector<Path> mapper;
  std::vector<Path> model_info;
};

bool names_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

// Users save these under any name, so they are told by content.
Logs find_logs(const Path& location) {
  constexpr size_t head_bytes = size_t{1} << 16;
  Logs logs;
  for (const Path& path : names_folder(location) ? list_folder(location) : std::vector{location}) {
    const std::string extension = extension_of(path);
    std::error_code ignored;
    const bool may_be_text = extension == ".log" || extension == ".txt" || extension == ".out" || extension.empty();
    if (!may_be_text || !std::filesystem::is_regular_file(path, ignored)) continue;
    const std::string head = decode_text(read_head(path, head_bytes));
    if (looks_like_mapper_log(head)) logs.mapper.push_back(path);
    if (looks_like_model_info(head)) logs.model_info.push_back(path);
  }
  return logs;
}

[[noreturn]] void refuse_several(const Path& location, const std::vector<Path>& paths) {
  std::vector<std::string> names;
  for (const Path& path : paths) names.push_back(path.filename().string());
  fail(
      "{}: found several Horizon logs of one kind ({}), expected those of one model. Name one file, or give each model "
      "a folder",
      location.string(), list_some(names));
}

MapperLog read_mapper_log(const Path& location, std::vector<Path> paths) {
  // `hb_mapper checker` leaves a table too, without the figures.
  const auto is_checkers = [](const Path& path) {
    return path.filename().string().find("checker") != std::string::npos;
  };
  if (!std::ranges::all_of(paths, is_checkers)) std::erase_if(paths, is_checkers);
  MapperLog chosen;
  std::vector<Path> with_table;
  for (const Path& path : paths) {
    MapperLog log = parse_mapper_log(read_text(path));
    if (!log.nodes.empty()) with_table.push_back(path);
    if (chosen.nodes.empty()) chosen = std::move(log);
  }
  if (with_table.size() > 1) refuse_several(location, with_table);
  return chosen;
}

int recognize_horizon(const TargetRequest& request) {
  if (request.location.empty()) return 0;
  if (is_stage_model(request.location)) return 3;
  const Logs logs = find_logs(request.location);
  if (!logs.mapper.empty() || !logs.model_info.empty()) return 2;
  if (!names_folder(request.location)) return 0;
  return std::ranges::any_of(list_dump_files(find_sample_folders(request.location).front()), is_board_dump) ? 2 : 0;
}

std::vector<std::shared_ptr<Target>> open_horizon(const TargetRequest& request) {
  const Path location = request.location;
  if (is_stage_model(location)) return {open_stage_model(request)};
  const Logs logs = find_logs(location);
  MapperLog log = read_mapper_log(location, logs.mapper);
  if (logs.model_info.size() > 1) refuse_several(location, logs.model_info);
  std::vector<ModelTensor> model_info;
  for (const Path& path : logs.model_info) model_info = parse_model_info(read_text(path), path.string());

  TargetInfo info{.name = folder_name(location), .kind = "horizon", .path = request.location};
  std::vector<Path> folders;
  std::vector<DumpFile> files;
  if (request.reference && request.samples && names_folder(location)) {
    folders = order_sample_folders(location, request.samples->size(), info.notes);
    files = describe_dumps(folders, model_info, info.notes);
    std::erase_if(files, [&](const DumpFile& file) {
      return std::ranges::count(logs.mapper, location / file.file) +
                 std::ranges::count(logs.model_info, location / file.file) >
             0;
    });
  }
  const bool lacks_table = !logs.mapper.empty() && log.nodes.empty();
  if (files.empty() && log.nodes.empty() && model_info.empty()) {
    if (lacks_table) {
      fail(
          "{}: the log stops before its node table, so the conversion did not finish. Its last lines may say why; run "
          "hb_mapper makertbin again",
          logs.mapper.front().string());
    }
    fail("{}: found Horizon dumps, which need a model and inputs. Try: layerscope inspect MODEL.onnx {} --input PATH",
         request.location, request.location);
  }
  if (lacks_table) info.notes.gap("The Horizon log stops before its node table, so the layers' placement is unknown.");
  return {std::make_shared<HorizonTarget>(std::move(info), std::move(folders), std::move(files), std::move(log),
                                          std::move(model_info))};
}

std::string export_node_info(const std::vector<ExportedChange>& changes) {
  Json nodes = Json::object();
  for (const ExportedChange& change : changes) {
    if (change.kind != change_kind::sixteen_bits) continue;
    nodes[change.node].update({{"ON", "BPU"}, {change.of_weights ? "InputType" : "OutputType", "int16"}});
    for (const std::string& reader : change.readers) nodes[reader].update({{"ON", "BPU"}, {"InputType0", "int16"}});
  }
  for (const ExportedChange& change : changes) {
    if (change.to_float) nodes[change.node] = {{"ON", "CPU"}};
  }
  nodes.erase("");
  std::string entries;
  for (const auto& [node, keys] : nodes.items()) {
    if (keys.contains("InputType")) keys.erase("InputType0");
    // JSON is YAML too.
    entries += "\n    " + dump_json(node) + ": " + replace_all(replace_all(dump_json(keys), ":", ": "), ",", ", ");
  }
  return precision_export_header(changes) + "model_parameters:\n  node_info:" + (entries.empty() ? " {}" : entries) +
         "\n";
}

}  // namespace
}  // namespace layerscope::horizon

namespace layerscope {

Backend horizon_backend() {
  return {.kind = "horizon",
          .recognize = horizon::recognize_horizon,
          .open = horizon::open_horizon,
          .standardize = horizon::standardize_reference,
          .diff_program = "vec_diff",
          .exports = {{"horizon_node_info.yaml", horizon::export_node_info}}};
}

}  // namespace layerscope
