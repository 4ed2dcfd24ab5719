#include "backends/tidl/work_folder.h"

#include <algorithm>
#include <array>

#include <cmath>
#include "base/json.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/yaml.h"

namespace layerscope::tidl {
namespace {

constexpr std::array config_names = {"config.yaml", "param.yaml"};
// It repeats the config, after the figures.
constexpr const char* result_name = "result.yaml";

bool holds_artifacts(const Path& folder) {
  for (const Path& place : {folder, folder / "tempDir"}) {
    for (const char* mark : {"allowedNode.txt", "graphvizInfo.txt", "relay_graph.partitioned.txt", "deploy_graph.json",
                             ".layer_info.txt", "_net.bin", "_net.bin_netLog.txt", "_net.bin.svg", "_net.bin.html"}) {
      if (!files_ending(place, mark).empty()) return true;
    }
  }
  return false;
}

// With `tidl_offload: false` the tools leave a config and an empty `artifacts/`.
bool holds_session(const Path& folder) {
  std::error_code ignored;
  return std::filesystem::is_directory(folder / "artifacts", ignored) &&
         std::ranges::any_of(config_names, [&](const char* name) {
           return std::filesystem::is_regular_file(folder / name, ignored) &&
                  read_head(folder / name, limits::header_bytes).find("tidl_offload") != std::string::npos;
         });
}

void read_session(const Json& config, RecordedSession& recorded) {
  const auto at = [&](const char* pointer) {
    const Json::json_pointer path(pointer);
    return config.is_object() && config.contains(path) ? config[path] : Json();
  };
  if (const Json device = at("/session/target_device"); device.is_string()) recorded.device = device.get<std::string>();
  if (const Json bits = at("/session/runtime_options/tensor_bits"); bits.is_number_integer()) {
    recorded.bits = bits.get<int64_t>();
  }
  for (const char* pointer : {"/task_type", "/common/task_type"}) {
    if (at(pointer).is_string()) recorded.task = at(pointer).get<std::string>();
  }
  if (const Json version = at("/session/runtime_options/version"); version.is_string() || version.is_number()) {
    recorded.version = version.is_string() ? version.get<std::string>() : dump_json(version);
  }
  const Json results = at("/result");
  for (const auto& [key, value] : results.items()) {
    if (value.is_number() && std::isfinite(value.get<double>())) recorded.results[key] = value;
  }
  if (at("/session/tidl_offload") == false) recorded.offload = false;
  if (at("/session/runtime_options/advanced_options:c7x_codegen") == 1) recorded.generates_dsp_code = true;
}

}  // namespace

std::vector<Path> files_ending(const Path& folder, std::string_view ending) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) return {};
  std::vector<Path> files = list_folder(folder);
  std::erase_if(files, [&](const Path& file) {
    return !file.filename().string().ends_with(ending) || !std::filesystem::is_regular_file(file, ignored);
  });
  return files;
}

std::optional<WorkFolder> find_work_folder(const Path& location) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(location, ignored)) return std::nullopt;
  const auto real_name = [&](const Path& folder) { return std::filesystem::canonical(folder, ignored).filename(); };
  const auto parent = [](const Path& folder) { return (folder / "..").lexically_normal(); };

  WorkFolder found{.root = location, .artifacts = location / "artifacts"};
  if (!holds_artifacts(found.artifacts) && !holds_session(location)) {
    if (!holds_artifacts(location)) return std::nullopt;
    found.artifacts = real_name(location) == "tempDir" ? parent(location) : location;
    found.root = real_name(found.artifacts) == "artifacts" ? parent(found.artifacts) : found.artifacts;
  }
  found.temporary = found.artifacts / "tempDir";
  if (!std::filesystem::is_directory(found.temporary, ignored)) found.temporary = found.artifacts;
  return found;
}

RecordedSession read_recorded_session(const WorkFolder& folder, Notes& notes) {
  RecordedSession recorded;
  std::error_code ignored;
  for (const char* name : {result_name, config_names[0], config_names[1]}) {
    const Path file = folder.root / name;
    if (!std::filesystem::is_regular_file(file, ignored)) continue;
    try {
      read_session(parse_yaml(read_file(file), file.string()), recorded);
    } catch (const Error& error) {
      notes.gap("Left out {}", error.what());
    }
  }
  // The usual place is compile/<device>/<N>bits/<model>.
  const Path bits_folder = std::filesystem::canonical(folder.root, ignored).parent_path();
  if (!recorded.device && glob_match("*bits", bits_folder.filename().string())) {
    recorded.device = bits_folder.parent_path().filename().string();
  }
  return recorded;
}

}  // namespace layerscope::tidl
