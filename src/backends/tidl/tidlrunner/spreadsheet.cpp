#include "backends/tidl/tidlrunner/spreadsheet.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "tensor/convert.h"

namespace layerscope::tidl {
namespace {

constexpr double ti_epsilon = 1e-6;
constexpr double ti_perfect_snr_db = 100;
constexpr double no_figure = std::numeric_limits<double>::quiet_NaN();
constexpr std::array error_headings = {"MeanAbsRelDiff", "MeanAbsDiff", "MedianAbsDiff", "MaxAbsDiff"};

double median_of_finite(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return no_figure;
  const auto upper = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, upper);
  return values.size() % 2 == 1 ? *upper : (*upper + *std::max_element(values.begin(), upper)) / 2;
}

Spreadsheet::Differences differences_of(const std::vector<double>& reference, std::vector<double> errors) {
  const auto count = static_cast<double>(reference.size());
  double signal = 0;
  double noise = 0;
  double mean_size = 0;
  double mean_error = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    errors[i] = std::abs(errors[i] - reference[i]);
    signal += reference[i] * reference[i] / count;
    noise += errors[i] * errors[i] / count;
    mean_size += std::abs(reference[i]) / count;
    mean_error += errors[i] / count;
  }
  if (!std::isfinite(noise)) return {no_figure, {no_figure, no_figure, no_figure, no_figure}, no_figure};
  const double snr_db = 10 * std::log10(signal / noise);
  const double guard = mean_size > ti_epsilon ? 0 : ti_epsilon;
  return {std::min(signal, noise) > ti_epsilon ? snr_db : ti_perfect_snr_db,
          {(mean_error + guard) / (mean_size + guard), mean_error, median_of_finite(errors), std::ranges::max(errors)},
          snr_db};
}

void add_headings(SheetRow& row) {
  row.emplace_back("SNR_dB");
  row.insert(row.end(), error_headings.begin(), error_headings.end());
}

void add_figures(SheetRow& row, const Spreadsheet::Differences& figures) {
  row.emplace_back(figures.snr_db);
  row.insert(row.end(), figures.errors.begin(), figures.errors.end());
}

// The outputs stand side by side, with a row for each frame.
Sheet outputs_sheet(const std::vector<Spreadsheet::Frame>& frames, const Result& result) {
  Sheet sheet{"diff_outputs", std::vector<SheetRow>(frames.size() + 1)};
  for (const TensorRow& output : result.outputs) {
    const size_t start = sheet.rows[0].size();
    sheet.rows[0].insert(sheet.rows[0].end(), {"FrameNum", "RefLayer(notidl)", "TIDLONNXLayer(tidl)"});
    add_headings(sheet.rows[0]);
    const std::string file = replace_all(output.name, "/", "_");
    for (size_t frame = 0; frame < frames.size(); ++frame) {
      SheetRow& row = sheet.rows[frame + 1];
      row.resize(start, no_figure);
      row.insert(row.end(), {std::to_string(frame), file, file});
      if (frames[frame].contains(output.name)) add_figures(row, frames[frame].at(output.name));
    }
  }
  return sheet;
}

Sheet layers_sheet(const Spreadsheet::Frame& frame, size_t number, const Result& result) {
  Sheet sheet{"diff_notidl_tidl_" + std::to_string(number), {{"Subgraph", "SerialNum", "ONNXLayer", "TIDLDataID"}}};
  add_headings(sheet.rows[0]);
  for (const std::string heading : error_headings) sheet.rows[0].emplace_back(heading + "_Median%");
  sheet.rows[0].emplace_back("SNR_dB_uncapped");

  std::vector<Spreadsheet::Differences> listed;
  std::map<int64_t, int64_t> data_ids;
  for (const Layer& layer : result.layers) {
    if (!layer.subgraph || !layer.tensor || !frame.contains(*layer.tensor)) continue;
    SheetRow row = {std::to_string(*layer.subgraph), std::to_string(listed.size()), *layer.tensor,
                    std::to_string(++data_ids[*layer.subgraph])};
    add_figures(row, listed.emplace_back(frame.at(*layer.tensor)));
    sheet.rows.push_back(std::move(row));
  }
  for (size_t column = 0; column < error_headings.size(); ++column) {
    std::vector<double> errors;
    for (const Spreadsheet::Differences& layer : listed) errors.push_back(layer.errors.at(column));
    const double median = median_of_finite(errors);
    const double guard = median == 0 ? ti_epsilon : 0;
    for (size_t i = 0; i < errors.size(); ++i)
      sheet.rows[i + 1].emplace_back(100 * (errors[i] + guard) / (median + guard));
  }
  for (size_t i = 0; i < listed.size(); ++i) sheet.rows[i + 1].emplace_back(listed[i].true_snr_db);
  return sheet;
}

}  // namespace

void Spreadsheet::add_frame(const TensorMap& reference, const TensorMap& target) {
  Frame& frame = frames_.emplace_back();
  for (const auto& [name, value] : target) {
    const auto partner = reference.find(name);
    if (partner == reference.end() || !value.is_numeric() || !partner->second.is_numeric()) continue;
    if (value.shape() != partner->second.shape() || value.size() == 0) continue;
    frame[name] = differences_of(to_doubles(partner->second), to_doubles(value));
  }
}

std::vector<Sheet> Spreadsheet::sheets(const Result& result) const {
  std::vector<Sheet> sheets = {outputs_sheet(frames_, result)};
  for (size_t frame = 0; frame < frames_.size(); ++frame) sheets.push_back(layers_sheet(frames_[frame], frame, result));
  return sheets;
}

}  // namespace layerscope::tidl
