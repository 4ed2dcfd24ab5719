#include <fmt/format.h>

#include <algorithm>

#include "base/csv.h"
#include "base/text.h"
#include "base/units.h"
#include "diff/diff.h"

namespace layerscope {
namespace {

using Cells = std::vector<std::string>;

std::string first_index_of(const DiffRow& row) {
  return row.first_mismatch ? std::to_string(row.first_mismatch->index) : "";
}

std::string on_one_line(std::string_view text) { return printable(text, ""); }

// Characters rather than bytes, so that accents do not shift the columns.
size_t shown_width(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

// The two names and the verdict stand to the left, figures to the right.
std::string aligned_lines(const std::vector<Cells>& lines) {
  std::vector<size_t> widths(lines.front().size());
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], shown_width(cells[i]));
  }
  std::string text;
  for (const Cells& cells : lines) {
    for (size_t i = 0; i + 1 < cells.size(); ++i) {
      const std::string padding(widths[i] - shown_width(cells[i]), ' ');
      text += (i == 0 ? "" : "  ") + (i < 2 ? cells[i] + padding : padding + cells[i]);
    }
    text += (cells.back().empty() ? "" : "  ") + cells.back() + "\n";
  }
  return text;
}

Cells table_cells(const DiffRow& row, bool exact) {
  const auto shown = [](const Figure& figure, const char* format) {
    return figure ? fmt::format(fmt::runtime(format), *figure) : "-";
  };
  std::string verdict = row.status == diff_status::compared ? "" : replace_all(row.status, "_", " ");
  if (exact && row.mismatches > 0) {
    verdict = fmt::format("{} of {} differ, first at index {}", row.mismatches, row.elements, first_index_of(row));
  } else if (verdict.empty() && !row.notes.texts().empty()) {
    verdict = "see below";
  }
  return {on_one_line(row.left),
          on_one_line(row.right),
          shown(row.cosine, "{:.6f}"),
          shown(row.relative_euclidean, "{:.4g}"),
          shown(row.max_abs_error, "{:.4g}"),
          shown(row.mse, "{:.4g}"),
          row.sqnr_db ? fixed(*row.sqnr_db, 1) : shown(row.sqnr_db, "{}"),
          verdict};
}

std::string diff_summary(const DiffResult& result) {
  std::vector<std::string> parts;
  for (const auto& [status, words] : {std::pair{diff_status::identical, "identical"},
                                      {diff_status::compared, "different"},
                                      {diff_status::not_comparable, "not comparable"},
                                      {diff_status::unreadable, "unreadable"}}) {
    const auto count = std::ranges::count(result.rows, status, &DiffRow::status);
    if (count > 0) parts.push_back(fmt::format("{} {}", count, words));
  }
  std::string text = count_of(result.rows.size(), "pair") + ": " + join(parts, ", ");
  if (!result.unpaired.empty()) text += fmt::format("; {} unpaired", result.unpaired.size());
  return text + (!result.exact ? ".\n" : result.identical ? ". Exact match.\n" : ". Not an exact match.\n");
}

}  // namespace

std::string diff_csv(const DiffResult& result, bool all_columns) {
  const auto line = [&](Cells cells, const Cells& more) {
    if (all_columns) cells.insert(cells.end(), more.begin(), more.end());
    return csv_line(cells);
  };
  std::string text =
      line({"Left Files", "Right Files", "Cosine Similarity", "Relative Euclidean Distance", "Max Absolute Error",
            "Mean Square Error"},
           {"SQNR dB", "Mean Absolute Error", "Elements", "Mismatches", "First Mismatch", "Status", "Notes"});
  for (const DiffRow& row : result.rows) {
    const auto count = [&](int64_t value) { return row.samples > 0 ? std::to_string(value) : ""; };
    text += line({row.left, row.right, csv_number(row.cosine), csv_number(row.relative_euclidean),
                  csv_number(row.max_abs_error), csv_number(row.mse)},
                 {csv_number(row.sqnr_db), csv_number(row.mean_abs_error), count(row.elements), count(row.mismatches),
                  first_index_of(row), row.status, join(row.notes.texts(), "; ")});
  }
  return text;
}

std::string diff_table(const DiffResult& result) {
  std::string text = fmt::format("Reference: {} ({}).\n", result.reference, result.reference_reason);
  for (const std::string& note : result.notes.texts()) text += on_one_line(note) + "\n";
  std::vector<Cells> lines = {{"Left", "Right", "Cosine", "Rel. distance", "Max error", "MSE", "SQNR dB", ""}};
  std::string remarks;
  for (const DiffRow& row : result.rows) {
    lines.push_back(table_cells(row, result.exact));
    const bool names_its_file = row.status == diff_status::unreadable;
    for (const std::string& note : row.notes.texts())
      remarks += on_one_line((names_its_file ? "" : row.left + ": ") + note) + "\n";
  }
  for (const UnpairedFile& file : result.unpaired) {
    remarks +=
        fmt::format("Unpaired on the {}: {} ({})\n", file.side, on_one_line(file.name), on_one_line(file.reason));
  }
  return printable(text + "\n" + aligned_lines(lines) + "\n" + remarks + diff_summary(result));
}

}  // namespace layerscope
