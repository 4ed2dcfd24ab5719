#include "base/csv.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace layerscope {
namespace {

std::string csv_cell(std::string cell) {
  const bool starts_formula = !cell.empty() && std::string_view("=+-@\t\r").find(cell[0]) != std::string_view::npos;
  if (starts_formula && !parse_double(cell)) cell.insert(0, "'");
  if (cell.find_first_of(",;\t\"\r\n") == std::string::npos) return cell;
  return '"' + replace_all(cell, "\"", "\"\"") + '"';
}

// The separator found on the most lines. Commas lose ties, as they may be decimal marks.
char likeliest_separator(std::string_view text) {
  const std::vector<std::string_view> lines = split_lines(text.substr(0, size_t{1} << 16));
  char best = ',';
  ptrdiff_t most = 0;
  for (const char candidate : {'\t', ';', ','}) {
    const ptrdiff_t count = std::ranges::count_if(lines, [&](std::string_view line) {
      bool quoted = false;
      return std::ranges::any_of(line, [&](char c) {
        quoted ^= c == '"';
        return c == candidate && !quoted;
      });
    });
    if (count > most) {
      most = count;
      best = candidate;
    }
  }
  return best;
}

}  // namespace

std::string csv_line(const std::vector<std::string>& cells) {
  std::vector<std::string> escaped;
  for (const std::string& cell : cells) escaped.push_back(csv_cell(cell));
  return join(escaped, ",") + "\n";
}

std::string csv_number(std::optional<double> value) { return value ? fmt::format("{:.9g}", *value) : ""; }

// By hand, as CSV libraries refuse the stray quotes and ragged rows of typed files and vendors' logs.
std::vector<std::vector<std::string>> parse_csv(std::string_view text, char separator) {
  if (separator == 0) separator = likeliest_separator(text);
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> row;
  std::string cell;
  bool quoted = false;
  const auto end_cell = [&](bool ends_row) {
    row.emplace_back(trim(cell));
    cell.clear();
    if (!ends_row) return;
    if (!std::ranges::all_of(row, &std::string::empty)) rows.push_back(row);
    row.clear();
  };
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quoted && c == '"' && at + 1 < text.size() && text[at + 1] == '"') {
      cell += text[++at];
    } else if (c == '"' && (quoted || trim(cell).empty())) {
      quoted = !quoted;
    } else if (!quoted && (c == separator || c == '\n')) {
      end_cell(c == '\n');
    } else {
      cell += c;
    }
  }
  end_cell(true);
  return rows;
}

}  // namespace layerscope
