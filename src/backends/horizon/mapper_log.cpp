#include "backends/horizon/mapper_log.h"

#include <algorithm>
#include <span>

#include "base/io.h"
#include "base/text.h"

namespace layerscope::horizon {
namespace {

constexpr auto absent = std::string_view::npos;

struct Column {
  std::string heading;
  size_t start = 0;
};

bool is_rule(std::string_view line) { return !trim(line).empty() && trim(line).find_first_not_of("-=+") == absent; }

// In the file a log line starts with its date; on the console colour codes may come first.
bool is_log_line(std::string_view line) {
  return glob_match(
      "*2???"
      "-??"
      "-?? ??:??:*",
      line.substr(0, 32));
}

bool is_node_heading(std::string_view line) {
  const std::vector<std::string_view> words = split_words(line);
  return words.size() >= 4 && words[0] == "Node" && words[1] == "ON" && words[2] == "Subgraph";
}

bool is_output_heading(std::string_view line) {
  return line.find("Cosine Similarity") != absent && line.find("Chebyshev Distance") != absent;
}

// Headings hold single spaces, and at least two part them.
std::vector<Column> columns_of(std::string_view heading) {
  std::vector<Column> columns;
  for (size_t start = heading.find_first_not_of(' '); start != absent;) {
    const size_t end = std::min(heading.find("  ", start), heading.size());
    columns.push_back({std::string(trim(heading.substr(start, end - start))), start});
    start = heading.find_first_not_of(' ', end);
  }
  return columns;
}

// The writer pads by characters, not bytes.
size_t byte_of_character(std::string_view line, size_t character) {
  size_t at = 0;
  for (; at < line.size(); ++at) {
    if ((line[at] & 0xC0) != 0x80 && character-- == 0) break;
  }
  return at;
}

TableRow cut_row(std::string_view line, const std::vector<Column>& columns) {
  TableRow row;
  for (size_t i = 0; i < columns.size(); ++i) {
    const size_t start = byte_of_character(line, columns[i].start);
    const size_t end = i + 1 < columns.size() ? byte_of_character(line, columns[i + 1].start) : line.size();
    const std::string_view cell = trim(line.substr(start, end - start));
    if (!cell.empty() && cell != "--") row[i == 0 ? "Node" : columns[i].heading] = cell;
  }
  return row;
}

// `lines` starts at the heading. The flag is false if the text ends inside the table.
std::pair<std::vector<TableRow>, bool> read_table(std::span<const std::string_view> lines) {
  const std::vector<Column> columns = columns_of(lines.front());
  std::vector<TableRow> rows;
  for (const std::string_view line : lines.subspan(1)) {
    if (is_log_line(line) || (is_rule(line) && !rows.empty())) return {rows, true};
    if (is_rule(line)) continue;
    if (TableRow row = cut_row(line, columns); row.contains("Node")) rows.push_back(std::move(row));
  }
  return {rows, false};
}

// The run of `allowed` characters after `label`.
std::string_view text_after(std::string_view line, std::string_view label, std::string_view allowed) {
  const size_t at = line.find(label);
  if (at == absent) return {};
  line.remove_prefix(std::min(line.find_first_not_of(" =:'\"", at + label.size()), line.size()));
  return line.substr(0, line.find_first_not_of(allowed));
}

void read_speed(std::string_view line, std::map<int64_t, SubgraphSpeed>& speeds) {
  constexpr std::string_view number = "0123456789.";
  const std::optional<double> latency = parse_double(text_after(line, "latency", number));
  if (!latency) return;
  const std::optional<int64_t> id = parse_int(text_after(line, "_subgraph_", "0123456789"));
  constexpr double us_per_ms = 1000;
  speeds[id.value_or(std::ssize(speeds))] = {line.find(" ms") == absent ? *latency : *latency * us_per_ms,
                                             parse_double(text_after(line, "DDR", number))};
}

}  // namespace

std::string cell_of(const TableRow& row, const std::string& heading) {
  return row.contains(heading) ? row.at(heading) : "";
}

std::optional<int64_t> input_bits(const TableRow& row) {
  const std::string types = cell_of(row, "DataType") + cell_of(row, "In/Out DataType");
  return types.starts_with("int") ? parse_int(types.substr(0, types.find('/')).substr(3)) : std::nullopt;
}

bool is_logged_as(std::string_view name, std::string_view logged) {
  return name == logged || (logged.starts_with("...") && name.ends_with(logged.substr(3)));
}

bool looks_like_mapper_log(std::string_view text) {
  return text.find("Start hb_mapper") != absent || text.find("hb_mapper version") != absent ||
         std::ranges::any_of(split_lines(text), is_node_heading);
}

MapperLog parse_mapper_log(std::string_view text) {
  const std::vector<std::string_view> lines = split_lines(text);
  MapperLog log;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = lines[i];
    if (line.find("Start hb_mapper") != absent) {
      // Runs are appended to one file. A later one counts only if it, too, has a table.
      if (!log.nodes.empty() && std::ranges::none_of(std::span(lines).subspan(i), is_node_heading)) break;
      log = {};
    } else if (line.find("FPS=") != absent) {
      read_speed(line, log.speeds);
    } else if (trim(line).starts_with("Node") && is_node_heading(line)) {
      auto [rows, complete] = read_table(std::span(lines).subspan(i));
      std::erase_if(rows, [](const TableRow& row) { return !row.contains("ON") || !row.contains("Type"); });
      log.nodes = std::move(rows);
      log.cut_short = !complete;
    } else if (const auto version = text_after(line, "hb_mapper version", "0123456789."); !version.empty()) {
      log.version = version;
    } else if (text_after(line, "input_type_rt", "nv12") == "nv12") {
      log.takes_nv12 = true;
    } else if (is_output_heading(line)) {
      log.outputs = read_table(std::span(lines).subspan(i)).first;
    } else if (trim(line).starts_with("march:") || line.find("with march ") != absent ||
               line.find("BPU march") != absent) {
      const std::string_view march = text_after(line, "march", "abcdefghijklmnopqrstuvwxyz0123456789-");
      if (!march.empty()) log.march = march;
    }
  }
  return log;
}

std::vector<std::string> calibration_folders(std::string_view text) {
  constexpr std::string_view key = "cal_data_dir";
  std::vector<std::string> names;
  for (const std::string_view line : split_lines(text)) {
    const size_t at = line.find(key);
    const std::string_view rest = at == absent ? "" : trim(line.substr(at + key.size()));
    if (!rest.starts_with(':')) continue;
    for (const std::string_view path : split(rest.substr(1), ';')) names.push_back(folder_name(trim(path)));
  }
  return names;
}

}  // namespace layerscope::horizon
