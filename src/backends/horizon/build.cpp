#include "backends/horizon/build.h"

#include <algorithm>

#include <cmath>
#include "base/error.h"
#include "base/text.h"

namespace layerscope::horizon {
namespace {

std::vector<Path> entries_at(const Path& location) {
  std::error_code ignored;
  return std::filesystem::is_directory(location, ignored) ? list_folder(location) : std::vector{location};
}

bool is_file_like(const Path& path, std::string_view pattern) {
  std::error_code ignored;
  return glob_match(pattern, path.filename().string()) && std::filesystem::is_regular_file(path, ignored);
}

bool is_quant_info(const Path& path) { return is_file_like(path, "*quant_info.json"); }

Path folder_of(const Path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

// Users save these under any name, so they are told by content.
BuildPaths find_logs(const Path& location) {
  constexpr size_t head_bytes = size_t{1} << 16;
  BuildPaths paths;
  for (const Path& path : entries_at(location)) {
    const std::string extension = extension_of(path);
    const bool may_be_text = extension == ".log" || extension == ".txt" || extension == ".out" || extension.empty();
    if (!may_be_text || !is_file_like(path, "*") || path.filename() == "vec_diff.log") continue;
    const std::string head = decode_text(read_head(path, head_bytes));
    if (looks_like_mapper_log(head)) paths.logs.push_back(path);
    if (looks_like_model_info(head)) paths.model_info.push_back(path);
  }
  return paths;
}

void require_one_model(const Path& location, const std::vector<Path>& paths) {
  if (paths.size() < 2) return;
  std::vector<std::string> names;
  for (const Path& path : paths) names.push_back(path.lexically_proximate(location).string());
  fail(
      "{}: found several Horizon files of one kind ({}), expected those of one model. Name one file, or give each "
      "model a folder",
      location.string(), list_some(names));
}

// Gives each row the whole name of its node, whose cosine it repeats. False if the log is from another build.
bool match_rows(std::vector<TableRow>& rows, const std::vector<CalibratedNode>& nodes) {
  std::vector<bool> taken(nodes.size());
  size_t calibrated_rows = 0;
  for (TableRow& row : rows) {
    const std::string name = row.at("Node");
    const std::string cosine = cell_of(row, "Cosine Similarity");
    calibrated_rows += cosine.empty() ? 0 : 1;
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (taken[i] || !is_logged_as(nodes[i].name, name) || (!cosine.empty() && cosine != nodes[i].cosine)) continue;
      row["Node"] = nodes[i].name;
      taken[i] = true;
      break;
    }
  }
  const auto matched = static_cast<size_t>(std::ranges::count(taken, true));
  return matched > 0 && 2 * matched > calibrated_rows;
}

void read_log(const Path& location, std::vector<Path> paths, Build& build) {
  // `hb_mapper checker` leaves a table too, without the figures.
  const auto is_checkers = [](const Path& path) { return is_file_like(path, "*checker*"); };
  if (!std::ranges::all_of(paths, is_checkers)) std::erase_if(paths, is_checkers);
  std::vector<Path> with_table;
  for (const Path& path : paths) {
    MapperLog log = parse_mapper_log(read_text(path));
    if (!log.nodes.empty() && !build.nodes.empty() && !match_rows(log.nodes, build.nodes)) {
      build.notes.gap("Left out {}: its nodes and cosines are those of another build.", path.string());
      continue;
    }
    if (!log.nodes.empty()) with_table.push_back(path);
    if (build.log.nodes.empty()) build.log = std::move(log);
  }
  if (build.nodes.empty()) require_one_model(location, with_table);
}

void read_estimates(const Path& folder, Build& build) {
  for (const Path& path : list_folder(folder)) {
    const std::string stem = path.stem().string();
    const std::optional<int64_t> id = parse_int(stem.substr(stem.rfind('_') + 1));
    if (!id || !is_file_like(path, "*_subgraph_*.json")) continue;
    try {
      SubgraphEstimate estimate = parse_subgraph_estimate(read_file(path), path.string());
      // A later build with fewer subgraphs, or of another model, leaves the earlier files there.
      constexpr double printed_precision_us = 0.1;
      const auto logged = build.log.speeds.find(*id);
      const bool is_stale = !build.log.speeds.empty() &&
                            (logged == build.log.speeds.end() ||
                             std::abs(logged->second.latency_us - estimate.speed.latency_us) > printed_precision_us);
      if (is_stale) fail("{}: the log has no subgraph with its latency", path.string());
      if (!build.subgraphs.emplace(*id, std::move(estimate)).second) fail("{}: its number is taken", path.string());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      build.notes.gap("Left out {}.", error.what());
    }
  }
}

// Only the log has the widths: each row states that of its node's inputs.
void find_encodings(Build& build) {
  std::map<std::string, DType> widths;
  for (const TableRow& row : build.log.nodes) {
    if (const auto bits = input_bits(row)) widths[row.at("Node")] = bits == 16 ? DType::i16 : DType::i8;
  }
  for (const CalibratedNode& node : build.nodes) {
    for (size_t i = 0; i < node.inputs.size() && widths.contains(node.name); ++i) {
      const DType dtype = widths.at(node.name);
      if (!node.thresholds[i]) continue;
      const Encoding encoding = Encoding::per_tensor(dtype, *node.thresholds[i] / value_range(dtype).second);
      // What a row states is surest for its first input.
      if (i == 0 || !build.encodings.contains(node.inputs[i])) build.encodings[node.inputs[i]] = encoding;
    }
  }
}

}  // namespace

BuildPaths find_build(const Path& location) {
  BuildPaths paths = find_logs(location);
  const std::vector<Path> entries = entries_at(location);
  std::ranges::copy_if(entries, std::back_inserter(paths.quant_info), is_quant_info);
  if (paths.quant_info.empty() && !paths.logs.empty() && entries != std::vector{location}) {
    for (const Path& entry : entries) {
      std::ranges::copy_if(entries_at(entry), std::back_inserter(paths.quant_info), is_quant_info);
    }
  }
  return paths;
}

Build read_build(const Path& location, const BuildPaths& paths) {
  require_one_model(location, paths.model_info);
  require_one_model(location, paths.quant_info);
  Build build;
  for (const Path& path : paths.model_info) build.model_info = parse_model_info(read_text(path), path.string());
  for (const Path& path : paths.quant_info) {
    try {
      build.nodes = parse_quant_info(read_file(path), path.string());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input || paths.logs.empty()) throw;
      build.notes.gap("Left out {}.", error.what());
    }
  }
  read_log(location, paths.logs, build);
  if (build.nodes.empty()) return build;
  const Path& file = paths.quant_info.front();
  // hb_mapper writes its log where it was started, which is usually above its working folder.
  for (const Path& folder : {folder_of(file), folder_of(file) / ".."}) {
    if (paths.logs.empty() && build.log.nodes.empty()) read_log(location, find_logs(folder).logs, build);
  }
  read_estimates(folder_of(file), build);
  find_encodings(build);
  if (build.log.nodes.empty()) {
    build.notes.gap(
        "Without this build's log, the widths of the encodings are unknown, and so is the placement of "
        "nodes that the compiler did not time. Put hb_mapper_makertbin.log in or above {}.",
        folder_of(file).string());
  }
  return build;
}

}  // namespace layerscope::horizon
