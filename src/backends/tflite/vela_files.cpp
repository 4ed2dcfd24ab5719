#include "backends/tflite/vela_files.h"

#include <algorithm>
#include <cmath>

#include <regex>
#include "base/csv.h"
#include "base/error.h"
#include "base/text.h"

namespace layerscope::vela {
namespace {

using Record = std::map<std::string, std::string>;

// The rows below the first that has `heading`, with their cells by lower-case heading.
std::vector<Record> records_of(std::string_view text, const std::string& heading, const std::string& origin) {
  const auto rows = parse_csv(text);
  const auto header = std::ranges::find_if(rows, [&](const auto& row) {
    return std::ranges::any_of(row, [&](const std::string& cell) { return to_lower(cell) == heading; });
  });
  if (header == rows.end()) fail("{}: found no column '{}', expected a table that Vela wrote", origin, heading);
  std::vector<Record> records;
  for (auto row = header + 1; row != rows.end(); ++row) {
    Record& record = records.emplace_back();
    for (size_t i = 0; i < std::min(row->size(), header->size()); ++i) record[to_lower((*header)[i])] = (*row)[i];
  }
  return records;
}

// Cycles and clocks are whole numbers, so where a spreadsheet wrote groups of three digits, they are thousands.
double amount_in(Record& record, const std::string& heading, const std::string& origin) {
  static const std::regex grouped(R"(\d{1,3}(\D{1,3}\d{3}){1,5})");
  std::string text = replace_all(record[heading], ",", ".");
  if (std::regex_match(text, grouped)) std::erase_if(text, [](char letter) { return letter < '0' || letter > '9'; });
  const std::optional<double> value = parse_double(text);
  if (!value || !std::isfinite(*value) || *value < 0) {
    fail("{}: found '{}' in the column '{}', expected a number", origin, record[heading], heading);
  }
  return *value;
}

}  // namespace

std::vector<Row> parse_layers(std::string_view text, const std::string& origin) {
  std::vector<Row> rows;
  for (Record& record : records_of(text, "op cycles", origin)) {
    if (record["nng operator"].empty()) continue;  // A total or a remark that someone added.
    if (!record.contains("name"))
      fail("{}: row {} ends before its name, so the file is cut short", origin, rows.size() + 1);
    // Before version 4 the first heading was another, and only the NPU's rows were listed.
    Row& row = rows.emplace_back(Row{.source = record["original operator"] + record["tflite_operator"],
                                     .job = record["nng operator"],
                                     .tensor = record["name"],
                                     .on_cpu = to_lower(record["target"]) == "cpu",
                                     .cycles = amount_in(record, "op cycles", origin),
                                     .npu_cycles = amount_in(record, "npu", origin)});
    for (const auto& [heading, cell] : record) {
      if (!heading.ends_with(" ac") || amount_in(record, heading, origin) <= row.memory_cycles) continue;
      row.memory_cycles = amount_in(record, heading, origin);
      row.memory = heading.substr(0, heading.size() - 3);
    }
  }
  return rows;
}

Summary parse_summary(std::string_view text, const std::string& origin) {
  std::vector<Record> records = records_of(text, "core_clock", origin);
  if (records.empty()) fail("{}: found no row below the header", origin);
  Summary summary;
  if (const std::string& name = records.back()["accelerator_configuration"]; !name.empty()) summary.accelerator = name;
  if (const double clock = amount_in(records.back(), "core_clock", origin); clock > 0) summary.clock_hz = clock;
  return summary;
}

std::optional<Files> find_files(const Path& model) {
  const Path beside = model.has_parent_path() ? model.parent_path() : ".";
  const std::string stem = model.stem().string();
  for (const Path& folder : {beside, beside / "output"}) {
    Files files{.layers = folder / (stem + "_per-layer.csv")};
    if (std::error_code ignored; !std::filesystem::is_regular_file(files.layers, ignored)) continue;
    for (const Path& path : list_folder(folder)) {
      if (path.filename().string().starts_with(stem + "_summary_") && extension_of(path) == ".csv")
        files.summaries.push_back(path);
    }
    return files;
  }
  return std::nullopt;
}

}  // namespace layerscope::vela
