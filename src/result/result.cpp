#include "result/result.h"

#include "base/json.h"

namespace layerscope {

SourceNodes::SourceNodes(const ModelGraph& graph) {
  for (const GraphNode& node : graph.nodes) by_name_[node.name] = &node;
}

std::vector<const GraphNode*> SourceNodes::of(const Layer& layer) const {
  std::vector<const GraphNode*> nodes;
  for (const std::string& name : layer.nodes) {
    if (by_name_.contains(name)) nodes.push_back(by_name_.at(name));
  }
  return nodes;
}

const Timing* best_timing(const std::vector<Timing>& times, std::string_view side) {
  for (const char* source : {time_source::measured, time_source::compiler_estimate, time_source::roofline}) {
    for (const Timing& timing : times) {
      if (timing.source == source && timing.side == side) return &timing;
    }
  }
  return nullptr;
}

std::string result_to_json(const Result& result) {
  // One line for each row: small, yet still fit for grep and diff.
  std::string text = "{";
  const Json json = to_json(result);
  for (auto member = json.begin(); member != json.end(); ++member) {
    text += (member == json.begin() ? "\n\"" : ",\n\"") + member.key() + "\": ";
    if (!member->is_array() || member->empty()) {
      text += dump_json(*member);
      continue;
    }
    for (size_t row = 0; row < member->size(); ++row) text += (row == 0 ? "[\n" : ",\n") + dump_json((*member)[row]);
    text += "\n]";
  }
  return text + "\n}\n";
}

Result result_from_json(std::string_view text, const std::string& origin) {
  const Json json = parse_json(text, origin);
  if (!json.is_object() || !json.contains("format") || !json.contains("run")) {
    fail("{}: not a layerscope result: it has no \"format\" and \"run\"", origin);
  }
  Result result;
  if (json["format"] != result.format) {
    fail("{}: found result format {}, but this version reads format {}; upgrade layerscope", origin,
         dump_json(json["format"]), result.format);
  }
  from_json(json, result, origin + ": result");
  return result;
}

Result load_result(const Path& path) {
  std::error_code ignored;
  const Path file = std::filesystem::is_directory(path, ignored) ? path / "result.json" : path;
  return result_from_json(read_file(file), file.string());
}

}  // namespace layerscope
