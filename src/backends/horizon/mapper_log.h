#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layerscope::horizon {

// A table's row, by column heading. Cells that are blank or "--" are left out.
using TableRow = std::map<std::string, std::string>;

std::string cell_of(const TableRow& row, const std::string& heading);
// The width of the codes that the row's node takes. Empty for float.
std::optional<int64_t> input_bits(const TableRow& row);
// The log keeps only the end of a long name, after "...".
bool is_logged_as(std::string_view name, std::string_view logged);

// The compiler's estimate for one subgraph on the BPU.
struct SubgraphSpeed {
  double latency_us = 0;
  std::optional<double> ddr_bytes;
};

// What `hb_mapper makertbin` or `checker` logged about its last run that got as far as the node table.
struct MapperLog {
  std::optional<std::string> march;  // The BPU's architecture, such as "bayes-e".
  std::vector<TableRow> nodes;       // Empty if the log stops before the table.
  std::vector<TableRow> outputs;
  std::map<int64_t, SubgraphSpeed> speeds;
  std::optional<std::string> version;
  bool takes_nv12 = false;
  bool cut_short = false;  // The file ends inside the node table.
};

// These take decoded text.
bool looks_like_mapper_log(std::string_view text);
MapperLog parse_mapper_log(std::string_view text);
// The names of the folders that any run in the log took its calibration data from.
std::vector<std::string> calibration_folders(std::string_view text);

}  // namespace layerscope::horizon
