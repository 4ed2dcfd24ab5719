#include "backends/qualcomm/modelconverter/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/csv.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/convert.h"

namespace layerscope::qualcomm {
namespace {

constexpr int fine_decimals = 6;
constexpr int coarse_decimals = 4;
constexpr size_t most_listed_tensors = 20;

std::string cleaned_name(const std::string& name) {
  std::string text = replace_all(replace_all(name, "..", "."), "__", "_");
  text = replace_all(replace_all(text, ".", "_"), "/", "_");
  text = replace_all(replace_all(text, "_output_0", ""), "(cycles)", "");
  text.erase(0, text.find_first_not_of('_'));
  text.erase(text.find_last_not_of('_') + 1);
  return text;
}

// Of names that clean to the same text, the first keeps it and the others get "_2", "_3" and so on.
std::vector<std::string> distinct_cleaned_names(const std::vector<std::string>& names) {
  std::vector<std::string> cleaned(names.size());
  std::ranges::transform(names, cleaned.begin(), cleaned_name);
  std::set<std::string> taken(cleaned.begin(), cleaned.end());
  std::map<std::string, int> uses;
  for (std::string& name : cleaned) {
    const std::string base = name;
    if (++uses[base] == 1) continue;
    for (int number = uses[base]; !taken.insert(name).second; ++number) name = fmt::format("{}_{}", base, number);
  }
  return cleaned;
}

std::string rounded_cell(double value, int decimals) {
  if (std::isnan(value)) return "NaN";
  std::string text = fmt::format("{:.{}f}", value, decimals);
  while (text.ends_with('0') && !text.ends_with(".0")) text.pop_back();
  return text;
}

// A CSV file's rows, by column name.
class NamedColumns {
 public:
  using Row = std::vector<std::string>;

  NamedColumns(const Path& path, const std::vector<std::string>& required)
      : origin_(path.string()), rows_(parse_csv(read_text(path))) {
    const auto header = std::ranges::find_if(rows_, [&](const Row& row) {
      return std::ranges::any_of(row, [&](const std::string& cell) { return to_lower(cell) == required.front(); });
    });
    for (size_t i = 0; header != rows_.end() && i < header->size(); ++i) columns_[to_lower((*header)[i])] = i;
    for (const std::string& column : required) {
      if (!columns_.contains(column))
        fail("{}: found no column '{}'; expected {}", origin_, column, list_some(required));
    }
    const size_t width = header->size();
    rows_.erase(rows_.begin(), header + 1);
    for (const Row& row : rows_) {
      if (row.size() != width) fail("{}: expected {} cells in the row: {}", origin_, width, join(row, ","));
    }
  }

  const std::vector<Row>& rows() const { return rows_; }
  std::string text(const Row& row, const std::string& column) const {
    return columns_.contains(column) ? row[columns_.at(column)] : "";
  }
  // Empty for an empty cell, NaN and infinity.
  Figure number(const Row& row, const std::string& column) const {
    const std::string cell = text(row, column);
    const Figure value = parse_double(cell);
    if (!value && !cell.empty()) {
      fail("{}: {} of '{}' is '{}'; expected a number such as 0.25", origin_, column, text(row, "layer_name"), cell);
    }
    return value && std::isfinite(*value) ? value : std::nullopt;
  }
  // modelconverter's own files repeat names.
  std::string distinct_name(const Row& row) {
    const std::string name = text(row, "layer_name");
    const int uses = ++uses_[name];
    return uses == 1 ? name : fmt::format("{} ({})", name, uses);
  }

 private:
  std::string origin_;
  std::vector<Row> rows_;
  std::map<std::string, size_t> columns_;
  std::map<std::string, int> uses_;
};

}  // namespace

void ComparisonTable::add(const TensorMap& reference, const TensorMap& target) {
  constexpr double epsilon = 1e-8;
  for (const auto& [name, value] : target) {
    const auto partner = reference.find(name);
    if (partner == reference.end() || !value.is_numeric() || !partner->second.is_numeric()) continue;
    if (value.shape() != partner->second.shape() || value.size() == 0) continue;
    const std::vector<double> wanted = to_doubles(partner->second);
    const std::vector<double> found = to_doubles(value);
    Sums sample;
    double wanted_energy = 0;
    double found_energy = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const double error = std::abs(wanted[i] - found[i]);
      if (error > sample.max_abs_diff || std::isnan(error)) sample.max_abs_diff = error;
      sample.mse += error * error;
      sample.cosine += wanted[i] * found[i];
      sample.relative_error += error / std::abs(wanted[i] + epsilon);
      wanted_energy += wanted[i] * wanted[i];
      found_energy += found[i] * found[i];
    }
    Sums& sums = sums_[name];
    sums.max_abs_diff += sample.max_abs_diff;
    sums.mse += sample.mse / static_cast<double>(wanted.size());
    sums.cosine += sample.cosine / (std::sqrt(wanted_energy) * std::sqrt(found_energy));
    sums.relative_error += sample.relative_error / static_cast<double>(wanted.size());
    ++sums.samples;
  }
}

std::vector<std::string> ComparisonTable::tensors_in_order(const Result& result) const {
  std::vector<std::string> names;
  for (const TensorRow& row : result.tensors) {
    const bool is_output = std::ranges::find(result.outputs, row.name, &TensorRow::name) != result.outputs.end();
    if (!is_output && sums_.contains(row.name)) names.push_back(row.name);
  }
  for (const TensorRow& row : result.outputs) {
    if (sums_.contains(row.name)) names.push_back(row.name);
  }
  return names;
}

std::string ComparisonTable::csv(const Result& result) const {
  const std::vector<std::string> tensors = tensors_in_order(result);
  const std::vector<std::string> names = distinct_cleaned_names(tensors);
  std::string text = csv_line({"layer_name", "max_abs_diff", "MSE", "cos_sim", "mean_absolute_percentage_error"});
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Sums& sums = sums_.at(tensors[i]);
    const auto mean = [&](double sum, int decimals) {
      return rounded_cell(sum / static_cast<double>(sums.samples), decimals);
    };
    text += csv_line({names[i], mean(sums.max_abs_diff, fine_decimals), mean(sums.mse, fine_decimals),
                      mean(sums.cosine, fine_decimals), mean(sums.relative_error, coarse_decimals)});
  }
  return text;
}

Notes ComparisonTable::notes(const Result& result) const {
  Notes notes;
  std::vector<std::string> unmatched;
  for (const TensorRow& row : result.tensors) {
    if (!sums_.contains(row.name)) unmatched.push_back(row.name);
  }
  if (!unmatched.empty()) {
    notes.gap("{} lacks {} without a comparable partner in the DLC: {}. layers.csv gives each reason.", comparison_file,
              count_of(unmatched.size(), "ONNX tensor"), list_some(unmatched, most_listed_tensors));
  }
  const std::vector<std::string> tensors = tensors_in_order(result);
  const std::vector<std::string> names = distinct_cleaned_names(tensors);
  std::vector<std::string> renamed;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (names[i] != cleaned_name(tensors[i])) renamed.push_back(fmt::format("'{}' is {}", tensors[i], names[i]));
  }
  if (!renamed.empty()) notes.fact("Names collide in {}, so {}.", comparison_file, join(renamed, ", "));
  return notes;
}

std::string cycles_csv(const Profile& profile) {
  std::vector<ProfiledLayer> layers = profile.layers;
  std::ranges::stable_sort(layers, {}, &ProfiledLayer::id);
  std::vector<std::string> labels;
  std::vector<double> means;
  double total = 0;
  for (const ProfiledLayer& layer : layers) {
    labels.push_back(layer.label.substr(0, layer.label.find(':')));
    means.push_back(std::nearbyint(mean_of(layer.times)));
    total += means.back();
  }
  const std::vector<std::string> names = distinct_cleaned_names(labels);
  std::string text = csv_line({"layer_id", "time_mean", "layer_name", "unit", "Percentage_of_Total_Time"});
  for (size_t i = 0; i < layers.size(); ++i) {
    text += csv_line({std::to_string(layers[i].id.value_or(0)), fmt::format("{:.0f}", means[i]), names[i],
                      layers[i].unit, rounded_cell(means[i] / total, fine_decimals)});
  }
  return text;
}

void read_comparison_csv(const Path& path, Result& result) {
  NamedColumns table(path, {"layer_name", "max_abs_diff", "mse", "cos_sim"});
  for (const NamedColumns::Row& cells : table.rows()) {
    TensorRow& row = result.tensors.emplace_back();
    row.name = table.distinct_name(cells);
    row.status = Status::compared;
    row.max_abs_error = table.number(cells, "max_abs_diff");
    row.mse = table.number(cells, "mse");
    row.cosine = table.number(cells, "cos_sim");
    if (const Figure fraction = table.number(cells, "mean_absolute_percentage_error")) {
      row.mean_abs_percent_error = 100 * *fraction;
    }
    if (!row.mse || !row.max_abs_error) row.flags.emplace_back(Flag::non_finite);
  }
  result.coverage.tensors = result.coverage.compared = std::ssize(result.tensors);
}

void read_cycles_csv(const Path& path, Result& result) {
  NamedColumns table(path, {"layer_name", "time_mean", "unit"});
  for (const NamedColumns::Row& cells : table.rows()) {
    Timing timing{.source = time_source::measured, .share = table.number(cells, "percentage_of_total_time")};
    const std::string unit = to_lower(table.text(cells, "unit"));
    const bool is_time = unit == "us" || unit.starts_with("microsec");
    if (!is_time && unit != "cycles") fail("{}: found the unit '{}'; expected cycles or us", path.string(), unit);
    (is_time ? timing.time_us : timing.cycles) = table.number(cells, "time_mean");
    result.layers.push_back(
        {.name = table.distinct_name(cells), .id = parse_int(table.text(cells, "layer_id")), .times = {timing}});
  }
}

}  // namespace layerscope::qualcomm
