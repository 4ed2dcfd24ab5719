#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>
#include <tuple>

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
  std::vector<std::string> texts;  // The cells that may name a file, by column. Empty in a plain list.
  std::optional<int64_t> label;    // Empty in a row above the first class, which may be a title.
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
      rows.push_back({{}, label});
    }
    return rows;
  }
  for (const double value : values) {
    const auto label = as_class(value);
    if (!label) fail("{}: holds {}; expected classes, which are whole numbers from 0", path.string(), value);
    rows.push_back({{}, label});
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

// 2 for a title that says "class", 1 for one that may, such as "label_id" or "Class index", and 0 for others.
int class_title_rank(const std::string& title) {
  static const std::set<std::string> titles = {"label", "labels", "class", "class_id", "classid", "target", "y"};
  const std::string lower = to_lower(title);
  if (titles.contains(lower)) return 2;
  const auto is_in_title = [&](const char* word) { return lower.find(word) != std::string::npos; };
  return std::ranges::any_of(std::array{"label", "class", "category", "truth"}, is_in_title) ? 1 : 0;
}

// The titles of a row's columns. R writes no cell at all above its index column.
LabelCells titles_above(LabelCells header, const LabelCells& row) {
  size_t width = row.size();
  while (header.size() < row.size() && row[width - 1].empty()) --width;  // Separators that end the line.
  const std::string line = join(header, " ");
  if (const auto words = split_words(line); header.size() < width && words.size() == width)
    header.assign(words.begin(), words.end());
  header.insert(header.begin(), width - std::min(header.size(), width), "");
  header.resize(width);
  return header;
}

// The column whose title says that it holds the classes. Where it is one of several and that is not certain, a note
// says which was taken.
std::optional<size_t> label_column(std::span<const LabelCells> headers, const LabelCells& row, Notes& notes) {
  std::vector<size_t> numeric;
  for (size_t column = 0; column < row.size(); ++column) {
    if (parse_double(row[column])) numeric.push_back(column);
  }
  std::optional<size_t> titled;
  int best_rank = 0;
  std::string title;
  for (const LabelCells& header : headers | std::views::reverse) {
    const LabelCells titles = titles_above(header, row);
    if (title.empty()) title = titles[numeric.back()];
    for (size_t column = 0; column < titles.size(); ++column) {
      const int rank = class_title_rank(titles[column]);
      // A column of the classes' names is passed over, but one whose first class was left out is not.
      if (!parse_double(row[column]) && (rank < 2 || !row[column].empty())) continue;
      if (rank > best_rank) std::tie(titled, best_rank, title) = std::tuple(column, rank, titles[column]);
    }
  }
  if (best_rank < 2 && numeric.size() > 1) {
    notes.guess("The classes of --labels were taken from the column '{}'. If another holds them, call it 'label'.",
                title);
  }
  return titled;
}

LabelRow parse_label_row(const LabelCells& cells, std::optional<size_t> column) {
  LabelRow row;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (const auto number = parse_double(cells[i])) {
      if (!column || column == i) row.label = as_class(number);
    } else if (!cells[i].empty()) {
      row.texts.resize(i);
      row.texts.push_back(cells[i]);
    }
  }
  return row;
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
    rows.push_back({{}, label});
  }
  return rows;
}

std::vector<LabelRow> text_labels(const Path& path, Notes& notes) {
  auto table = label_cells(path);
  const auto is_number = [](const std::string& cell) { return parse_double(cell).has_value(); };
  std::optional<size_t> column;
  std::vector<LabelCells> headers;
  const auto first_row =
      std::ranges::find_if(table, [&](const auto& cells) { return std::ranges::any_of(cells, is_number); });
  if (first_row != table.begin() && first_row != table.end()) {
    headers.assign(table.begin(), first_row);
    column = label_column(headers, *first_row, notes);
    table.erase(table.begin(), first_row);
  } else if (table.size() == 1 && std::ranges::all_of(filled_cells(table.front()), is_number)) {
    const LabelCells line = filled_cells(table.front());
    table.clear();
    for (const std::string& cell : line) table.push_back({cell});
  }
  std::vector<LabelRow> rows = column ? std::vector<LabelRow>() : one_hot_labels(table);
  if (!rows.empty()) {
    notes = {};
    return rows;
  }
  for (const auto& cells : table) {
    if (!rows.emplace_back(parse_label_row(cells, column)).label) {
      fail("{}: found '{}'; expected a class, which is a whole number from 0, alone or after a file's name",
           path.string(), printable(join(cells, ",")));
    }
  }
  if (starts_with_file_numbers(table, column)) {
    for (size_t row = 0; row < rows.size(); ++row) rows[row].texts = {table[row].front()};
  }
  if (!rows.empty() && !rows.front().texts.empty()) {
    for (const LabelCells& cells : headers) rows.push_back(parse_label_row(cells, column));
  }
  return rows;
}

using ClassesByKey = std::map<std::string, std::set<std::optional<int64_t>>>;

ClassesByKey classes_by_key(const std::vector<LabelRow>& rows, size_t column) {
  ClassesByKey known;
  for (const LabelRow& row : rows) {
    if (column >= row.texts.size() || row.texts[column].empty()) continue;
    for (const std::string& key : file_keys(row.texts[column])) {
      if (row.label || !known.contains(key)) known[key].insert(row.label);
    }
  }
  return known;
}

const ClassesByKey::mapped_type* classes_of(const std::string& name, const ClassesByKey& known) {
  for (const std::string& key : file_keys(name)) {
    if (const auto found = known.find(key); found != known.end()) return &found->second;
  }
  return nullptr;
}

std::vector<int64_t> labels_by_file(const Path& path, const std::vector<LabelRow>& rows,
                                    const std::vector<std::string>& names) {
  // The files are in whichever column names most of the samples.
  ClassesByKey known;
  std::string first_file;
  ptrdiff_t most = -1;
  for (size_t column = 0; column < rows.front().texts.size() && most < std::ssize(names); ++column) {
    if (rows.front().texts[column].empty()) continue;
    ClassesByKey candidate = classes_by_key(rows, column);
    const auto named =
        std::ranges::count_if(names, [&](const auto& name) { return classes_of(name, candidate) != nullptr; });
    if (named > most)
      std::tie(known, first_file, most) = std::tuple(std::move(candidate), rows.front().texts[column], named);
  }
  std::vector<int64_t> labels;
  for (const std::string& name : names) {
    const auto* classes = classes_of(name, known);
    if (classes == nullptr) {
      fail("{}: has no row for sample '{}'; its first row is for '{}'. {}", path.string(), name, printable(first_file),
           is_utf8(read_text(path)) ? "Name the samples' files, or list classes alone"
                                    : "It is in another character set: save it as UTF-8");
    }
    if (classes->size() > 1) fail("{}: gives several classes for '{}'", path.string(), name);
    if (!*classes->begin())
      fail("{}: the class of '{}' is empty or is no number; expected a whole number from 0", path.string(), name);
    labels.push_back(**classes->begin());
  }
  return labels;
}

}  // namespace

std::vector<std::string> file_keys(const std::string& file) {
  std::vector<std::string> keys{replace_all(composed(file), "\\", "/")};
  for (size_t slash = 0; (slash = keys.back().find('/')) != std::string::npos;)
    keys.push_back(keys.back().substr(slash + 1));
  keys.push_back(Path(keys.back()).stem().string());
  return keys;
}

std::vector<std::string> sample_names(const SampleSource& samples) {
  const auto* joined = dynamic_cast<const JoinedSource*>(&samples);
  std::vector<std::string> names;
  for (size_t i = 0; i < samples.size(); ++i)
    names.push_back(joined != nullptr ? joined->name(i) : samples.load(i).name);
  return names;
}

std::vector<int64_t> read_labels(const Path& path, const SampleSource& samples) {
  Notes notes;
  const std::vector<LabelRow> rows = extension_of(path) == ".npy" ? array_labels(path) : text_labels(path, notes);
  const auto* joined = dynamic_cast<const JoinedSource*>(&samples);
  if (joined != nullptr) joined->add_notes(notes);
  if (!rows.empty() && !rows.front().texts.empty()) return labels_by_file(path, rows, sample_names(samples));
  const bool may_have_more = joined == nullptr || joined->is_limited();
  if (rows.size() < samples.size() || (rows.size() > samples.size() && !may_have_more)) {
    fail("{}: holds {} for {}; expected one for each", path.string(), count_of(rows.size(), "label"),
         count_of(samples.size(), "sample"));
  }
  std::vector<int64_t> labels(samples.size());
  for (size_t index = 0; index < labels.size(); ++index) labels[index] = *rows[index].label;
  return labels;
}

}  // namespace layerscope
