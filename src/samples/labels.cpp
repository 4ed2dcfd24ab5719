#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/csv.h"
#include "base/error.h"
#include "base/text.h"
#include "files/tensor_file.h"
#include "samples/source.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

using LabelCells = std::vector<std::string>;

struct LabelRow {
  std::string file;  // Empty in a plain list.
  int64_t label = 0;
};

// NumPy's savetxt writes the class 3 as 3.000e+00.
std::optional<int64_t> as_class(std::optional<double> value) {
  constexpr double most_classes = 1e9;
  if (!value || !(*value >= 0 && *value < most_classes) || *value != std::floor(*value)) return std::nullopt;
  return static_cast<int64_t>(*value);
}

// Smoothed rows count too.
std::optional<int64_t> one_hot_class(std::span<const double> row) {
  constexpr double rounding = 0.01;
  const bool is_distribution = std::ranges::all_of(row, [](double value) { return value >= 0; }) &&
                               std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < rounding;
  return is_distribution ? std::optional(std::ranges::max_element(row) - row.begin()) : std::nullopt;
}

std::vector<LabelRow> array_labels(const Path& path) {
  const Tensor array = read_npy(path);
  const std::vector<double> values = to_doubles(array);
  const Shape shape = without_ones(array.shape());
  if (shape.size() > 2) fail("{}: has shape {}; expected one class for each sample", path.string(), to_string(shape));
  std::vector<LabelRow> rows;
  if (shape.size() == 2) {
    for (auto row = values.begin(); row != values.end(); row += shape[1]) {
      const auto label = one_hot_class({row, row + shape[1]});
      if (!label) fail("{}: row {} is not one-hot; save one class for each sample", path.string(), rows.size());
      rows.push_back({"", *label});
    }
    return rows;
  }
  for (const double value : values) {
    const auto label = as_class(value);
    if (!label) fail("{}: holds {}; expected classes, which are whole numbers from 0", path.string(), value);
    rows.push_back({"", *label});
  }
  return rows;
}

LabelCells filled_cells(LabelCells cells) {
  std::erase(cells, "");
  return cells;
}

// Rows of cells, whether commas, semicolons, tabs or blanks part them. Empty cells stay, to keep the columns in place.
std::vector<LabelCells> label_cells(const Path& path) {
  const std::string text = read_text(path);
  std::string kept;
  for (const std::string_view line : split_lines(text)) {
    const std::string_view content = trim(line);
    if (content.starts_with('#') || content.starts_with("```") || content == "[" || content == "]") continue;
    const bool is_list = content.starts_with('[') && content.ends_with(']');
    kept.append(is_list ? content.substr(1, content.size() - 2) : line).push_back('\n');
  }
  auto rows = parse_csv(kept);
  for (auto& cells : rows) {
    const LabelCells filled = filled_cells(cells);
    if (filled.size() != 1) continue;
    const std::string& line = filled.front();
    const auto words = split_words(line);
    if (words.size() < 2) continue;
    if (std::ranges::all_of(words, [](std::string_view word) { return parse_double(word).has_value(); })) {
      cells.assign(words.begin(), words.end());
    } else {
      // A file's name may hold blanks.
      cells = {std::string(trim(std::string_view(line).substr(0, line.size() - words.back().size()))),
               std::string(words.back())};
    }
  }
  return rows;
}

std::optional<size_t> label_column(LabelCells header, const LabelCells& first_row) {
  static const std::set<std::string> titles = {"label", "labels", "class", "class_id", "classid", "target", "y"};
  size_t width = first_row.size();
  while (header.size() < first_row.size() && first_row[width - 1].empty()) --width;  // Separators that end the line.
  const std::string line = join(header, " ");
  if (const auto words = split_words(line); header.size() < width && words.size() == width)
    header.assign(words.begin(), words.end());
  for (size_t column = 0; column < std::min(header.size(), width); ++column) {
    // R writes no cell at all above its index column.
    if (titles.contains(to_lower(header[column]))) return column + width - std::min(header.size(), width);
  }
  return std::nullopt;
}

std::optional<LabelRow> parse_label_row(const LabelCells& cells, std::optional<size_t> column) {
  std::string file;
  std::optional<int64_t> label;
  for (const std::string& cell : cells) {
    const auto number = parse_double(cell);
    if (number) label = as_class(number);
    if (!number && file.empty()) file = cell;
  }
  if (column) label = *column < cells.size() ? as_class(parse_double(cells[*column])) : std::nullopt;
  return label ? std::optional(LabelRow{file, *label}) : std::nullopt;
}

// Whether rows of numbers alone begin with the number in a file's name, as in "0042,7", and not with a running count.
bool starts_with_file_numbers(const std::vector<LabelCells>& table, std::optional<size_t> column) {
  if (table.empty() || column == 0) return false;
  const auto first = parse_int(table.front().front());
  bool counts_up = first == 0 || first == 1;
  for (size_t row = 0; row < table.size(); ++row) {
    const auto number = parse_int(table[row].front());
    if (filled_cells(table[row]).size() != 2 || !number) return false;
    counts_up = counts_up && *number == *first + static_cast<int64_t>(row);
  }
  return !counts_up;
}

// Empty unless every row is one-hot. Two columns could as well be an index and a class.
std::vector<LabelRow> one_hot_labels(const std::vector<LabelCells>& table) {
  std::vector<LabelRow> rows;
  for (const LabelCells& cells : table) {
    std::vector<double> values;
    for (const std::string& cell : filled_cells(cells)) values.push_back(parse_double(cell).value_or(-1));
    const auto label = one_hot_class(values);
    if (!label || values.size() < 3) return {};
    rows.push_back({"", *label});
  }
  return rows;
}

std::vector<LabelRow> text_labels(const Path& path) {
  auto table = label_cells(path);
  const auto is_number = [](const std::string& cell) { return parse_double(cell).has_value(); };
  std::optional<size_t> column;
  const auto first_row =
      std::ranges::find_if(table, [&](const auto& cells) { return std::ranges::any_of(cells, is_number); });
  if (first_row != table.begin() && first_row != table.end()) {
    for (const auto& header : std::span(table.begin(), first_row)) {
      if (const auto titled = label_column(header, *first_row)) column = titled;
    }
    table.erase(table.begin(), first_row);
  } else if (table.size() == 1 && std::ranges::all_of(filled_cells(table.front()), is_number)) {
    const LabelCells line = filled_cells(table.front());
    table.clear();
    for (const std::string& cell : line) table.push_back({cell});
  }
  std::vector<LabelRow> rows = column ? std::vector<LabelRow>() : one_hot_labels(table);
  if (!rows.empty()) return rows;
  for (const auto& cells : table) {
    const auto row = parse_label_row(cells, column);
    if (!row) {
      fail("{}: found '{}'; expected a class, which is a whole number from 0, alone or after a file's name",
           path.string(), printable(join(cells, ",")));
    }
    rows.push_back(*row);
  }
  if (starts_with_file_numbers(table, column)) {
    for (size_t row = 0; row < rows.size(); ++row) rows[row].file = table[row].front();
  }
  return rows;
}

// From the most to the least specific: the path, its ends, and the bare stem.
std::vector<std::string> file_keys(const std::string& file) {
  std::vector<std::string> keys{replace_all(file, "\\", "/")};
  for (size_t slash = 0; (slash = keys.back().find('/')) != std::string::npos;)
    keys.push_back(keys.back().substr(slash + 1));
  keys.push_back(Path(keys.back()).stem().string());
  return keys;
}

std::vector<int64_t> labels_by_file(const Path& path, const std::vector<LabelRow>& rows,
                                    const std::function<std::string(size_t)>& name_of, size_t count) {
  std::map<std::string, std::set<int64_t>> known;
  for (const LabelRow& row : rows) {
    for (const std::string& key : file_keys(row.file)) known[key].insert(row.label);
  }
  std::vector<int64_t> labels;
  for (size_t index = 0; index < count; ++index) {
    const std::string name = name_of(index);
    const std::vector<std::string> keys = file_keys(name);
    const auto key =
        std::ranges::find_if(keys, [&](const std::string& candidate) { return known.contains(candidate); });
    if (key == keys.end()) {
      fail("{}: has no row for sample '{}'; its first row is for '{}'. Name the samples' files, or list classes alone",
           path.string(), name, printable(rows.front().file));
    }
    if (known[*key].size() > 1) fail("{}: gives several classes for '{}'", path.string(), name);
    labels.push_back(*known[*key].begin());
  }
  return labels;
}

}  // namespace

std::vector<int64_t> read_labels(const Path& path, const SampleSource& samples) {
  const std::vector<LabelRow> rows = extension_of(path) == ".npy" ? array_labels(path) : text_labels(path);
  const auto* joined = dynamic_cast<const JoinedSource*>(&samples);
  if (!rows.empty() && !rows.front().file.empty()) {
    const auto name_of = [&](size_t index) {
      return joined != nullptr ? joined->name(index) : samples.load(index).name;
    };
    return labels_by_file(path, rows, name_of, samples.size());
  }
  const bool may_have_more = joined == nullptr || joined->is_limited();
  if (rows.size() < samples.size() || (rows.size() > samples.size() && !may_have_more)) {
    fail("{}: holds {} for {}; expected one for each", path.string(), count_of(rows.size(), "label"),
         count_of(samples.size(), "sample"));
  }
  std::vector<int64_t> labels(samples.size());
  for (size_t index = 0; index < labels.size(); ++index) labels[index] = rows[index].label;
  return labels;
}

}  // namespace layerscope
