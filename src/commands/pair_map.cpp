#include "commands/pair_map.h"

#include <algorithm>

#include "base/csv.h"
#include "base/json.h"
#include "base/text.h"

namespace layerscope {
namespace {

// Names may hold any of the separators, so the split that gives a known name wins.
std::optional<std::pair<std::string, std::string>> split_pair(std::string_view line,
                                                              const std::function<bool(const std::string&)>& is_known) {
  for (const char separator : {'\t', ',', ';'}) {
    for (std::vector<std::string>& cells : parse_csv(line, separator)) {
      std::erase(cells, "");
      if (cells.size() == 2 && is_known(cells[0])) return std::pair(cells[0], cells[1]);
    }
  }
  for (const std::string_view separator : {"->", "=", ": ", " "}) {
    for (size_t at = line.find(separator); at != std::string_view::npos; at = line.find(separator, at + 1)) {
      const std::string ours(trim(line.substr(0, at)));
      const std::string theirs(trim(line.substr(at + separator.size())));
      if (is_known(ours) && !theirs.empty()) return std::pair(ours, theirs);
    }
  }
  return std::nullopt;
}

bool is_header(std::string_view line) {
  const std::string lower = to_lower(line);
  return lower.find("reference") != std::string::npos && lower.find("target") != std::string::npos;
}

// Where a header names its columns exactly, they may come in any order and among others.
struct MapColumns {
  char separator;
  size_t reference;
  size_t target;

  std::optional<std::pair<std::string, std::string>> pair_in(std::string_view line) const {
    const auto rows = parse_csv(line, separator);
    if (rows.empty() || rows[0].size() <= std::max(reference, target) || rows[0][target].empty()) return std::nullopt;
    return std::pair(rows[0][reference], rows[0][target]);
  }
};

std::optional<MapColumns> named_columns(std::string_view header) {
  for (const char separator : {'\t', ',', ';'}) {
    for (const std::vector<std::string>& cells : parse_csv(to_lower(header), separator)) {
      const auto place = [&](const char* title) {
        return static_cast<size_t>(std::ranges::find(cells, title) - cells.begin());
      };
      const MapColumns columns{separator, place("reference"), place("target")};
      const bool is_plain = cells.size() == 2 && columns.reference == 0;
      if (std::max(columns.reference, columns.target) < cells.size() && !is_plain) return columns;
    }
  }
  return std::nullopt;
}

}  // namespace

PairOverrides parse_pair_map(std::string_view bytes, const std::string& origin,
                             const std::function<bool(const std::string&)>& is_known) {
  const std::string text = decode_text(bytes);
  PairOverrides overrides;
  if (trim(text).starts_with('{')) {
    from_json(parse_json(text, origin), overrides, origin);
    for (auto& [ours, theirs] : overrides) theirs = theirs == "-" ? "" : theirs;
    return overrides;
  }
  const std::vector<std::string_view> lines = split_lines(text);
  const auto header =
      std::ranges::find_if(lines, [&](std::string_view line) { return is_header(line) || split_pair(line, is_known); });
  const bool has_header = header != lines.end() && !split_pair(*header, is_known);
  const std::optional<MapColumns> columns = has_header ? named_columns(*header) : std::nullopt;
  for (auto line = has_header ? header + 1 : lines.begin(); line != lines.end(); ++line) {
    const std::string_view content = trim(*line);
    if (content.find_first_not_of(",; \t\"") == std::string_view::npos || content.starts_with('#')) continue;
    if (content.starts_with("```")) continue;
    const auto pair = columns ? columns->pair_in(*line) : split_pair(content, is_known);
    const auto number = line - lines.begin() + 1;
    if (!pair || !is_known(pair->first)) {
      fail("{}, line {}: found '{}', expected a tensor of the reference and then the target's; a comment starts with #",
           origin, number, content.substr(0, 200));
    }
    const std::string partner = pair->second == "-" ? "" : pair->second;
    if (overrides.emplace(pair->first, partner).first->second != partner) {
      fail("{}, line {}: '{}' already has another partner", origin, number, pair->first);
    }
  }
  if (overrides.empty()) fail("{}: found no pairs, expected lines of 'reference,target'", origin);
  return overrides;
}

}  // namespace layerscope
