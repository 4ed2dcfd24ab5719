#include "report/text_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace layerscope {

std::string format_table(const TextTable& table) {
  if (table.size() < 2) return "";
  std::vector<std::string> lines(table.size());
  for (size_t column = 0; column < table.front().size(); ++column) {
    if (std::all_of(table.begin() + 1, table.end(), [&](const auto& row) { return row[column].empty(); })) continue;
    size_t width = 0;
    for (const auto& row : table) width = std::max(width, row[column].size());
    const bool left = column == 0 || table.front()[column] == "Note";
    for (size_t row = 0; row < table.size(); ++row) {
      const std::string& cell = table[row][column];
      lines[row] +=
          (column == 0 ? "" : "  ") + (left ? fmt::format("{:<{}}", cell, width) : fmt::format("{:>{}}", cell, width));
    }
  }
  std::string text = "\n";
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  return text;
}

std::string decibel_cell(Figure value) { return value ? fixed(*value, 1) + " dB" : ""; }

std::string percent_cell(Figure share) {
  if (!share) return "";
  if (*share > 0 && *share < 0.0005) return "<0.1%";
  return *share < 1 && *share >= 0.9995 ? ">99.9%" : fixed(100 * *share, 1) + "%";
}

std::string time_cell(const Timing* timing) {
  if (timing == nullptr) return "";
  if (timing->time_us) return duration_text(*timing->time_us);
  return timing->cycles ? fixed(*timing->cycles, 0) + " cycles" : "";
}

const char* time_source_text(const Timing& timing) {
  if (timing.source == time_source::roofline) return "roofline, a rough estimate";
  if (timing.source == time_source::compiler_estimate) return "the compiler's estimate";
  return timing.on_host ? "measured on this CPU, one thread" : "measured";
}

std::string acceleration_text(const Result& result) {
  if (!result.acceleration) return "";
  const Acceleration& counts = *result.acceleration;
  return fmt::format("{}{} of {}, in {}", counts.mac_share ? percent_cell(counts.mac_share) + " of the MACs and " : "",
                     counts.accelerated_nodes, count_of(counts.nodes, "node"),
                     count_of(result.subgraphs.size(), "subgraph"));
}

}  // namespace layerscope
