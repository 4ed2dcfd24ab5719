#include "quantize/calibration.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "quantize/encodings.h"

namespace layerscope {
namespace {

// Eight bins for each step of an 8-bit encoding of the whole range.
constexpr size_t histogram_bins = 2048;
// The search for the least error shrinks each end of the range by this factor, down to about a hundredth.
constexpr double shrink_factor = 0.95;
constexpr int shrink_steps = 90;

}  // namespace

CalibrationMethod parse_calibration_method(const std::string& text) {
  using Kind = CalibrationMethod::Kind;
  const std::string name = to_lower(text);
  if (name == "minmax" || name == "min-max") return {Kind::minmax};
  if (name == "mse") return {Kind::mse};
  if (name == "percentile") return {Kind::percentile};
  constexpr std::string_view prefix = "percentile:";
  const auto percentile = name.starts_with(prefix) ? parse_double(name.substr(prefix.size())) : std::nullopt;
  if (!percentile || !(*percentile > 50 && *percentile <= 100)) {
    fail("found the calibration method '{}', expected minmax, mse, percentile, or percentile:P with 50 < P <= 100",
         text);
  }
  return {Kind::percentile, *percentile};
}

std::string to_string(const CalibrationMethod& method) {
  if (method.kind == CalibrationMethod::Kind::percentile) return fmt::format("percentile:{}", method.percentile);
  return method.kind == CalibrationMethod::Kind::mse ? "mse" : "minmax";
}

void Distribution::widen(std::span<const float> values) {
  const ValueRange seen = finite_range(values);
  range_ = {std::min(range_.min, seen.min), std::max(range_.max, seen.max)};
}

double Distribution::bin_width() const { return (range_.max - range_.min) / histogram_bins; }

void Distribution::count(std::span<const float> values) {
  if (range_.min == range_.max) return;
  bins_.resize(histogram_bins);
  const double bins_per_unit = 1 / bin_width();
  size_t zeros = 0;
  for (const float value : values) {
    if (value == 0) {
      ++zeros;
    } else if (value >= range_.min && value <= range_.max) {
      bins_[std::min(static_cast<size_t>((value - range_.min) * bins_per_unit), histogram_bins - 1)] += 1;
    }
  }
  zeros_ += static_cast<double>(zeros);
}

ValueRange Distribution::percentile_range(double percentile) const {
  // The share that may be clipped is split between the ends, unless one of them is at zero.
  const double ends = range_.min < 0 && range_.max > 0 ? 2 : 1;
  const double tail = std::accumulate(bins_.begin(), bins_.end(), zeros_) * (100 - percentile) / 100 / ends;
  const auto width_of_tail = [&](auto bin, const auto& end) {
    double width = 0;
    double dropped = *bin;
    while (dropped <= tail && ++bin != end) {
      dropped += *bin;
      width += bin_width();
    }
    return width;
  };
  const ValueRange kept = {std::min(range_.min + width_of_tail(bins_.begin(), bins_.end()), 0.0),
                           std::max(range_.max - width_of_tail(bins_.rbegin(), bins_.rend()), 0.0)};
  return kept.min < kept.max ? kept : range_;
}

double Distribution::squared_error(ValueRange range, Precision precision, Scales scales) const {
  const Encoding encoding = activation_encoding(range, precision, scales);
  const auto [lowest, highest] = encoding.range();
  const double rounding = encoding.scale[0] * encoding.scale[0] / 12;
  const double width = bin_width();
  double error = 0;
  for (size_t i = 0; i < bins_.size(); ++i) {
    const double centre = range_.min + (static_cast<double>(i) + 0.5) * width;
    const double clipped = std::max({lowest - centre, centre - highest, 0.0});
    error += bins_[i] * (rounding + clipped * clipped);
  }
  return error;
}

ValueRange Distribution::least_error_range(Precision precision, Scales scales) const {
  ValueRange best = range_;
  double least = squared_error(best, precision, scales);
  const auto shrink = [&](bool low, bool high) {
    ValueRange tried = best;
    for (int step = 0; step < shrink_steps; ++step) {
      tried = {tried.min * (low ? shrink_factor : 1), tried.max * (high ? shrink_factor : 1)};
      const double error = squared_error(tried, precision, scales);
      if (error < least) std::tie(best, least) = std::pair(tried, error);
    }
  };
  // A symmetric encoding gains nothing unless both ends move.
  if (scales != Scales::asymmetric) shrink(true, true);
  if (range_.max > 0) shrink(false, true);
  if (range_.min < 0) shrink(true, false);
  return best;
}

ValueRange Distribution::choose_range(const CalibrationMethod& method, Precision precision, Scales scales) const {
  if (bins_.empty() || method.kind == CalibrationMethod::Kind::minmax) return range_;
  if (method.kind == CalibrationMethod::Kind::percentile) return percentile_range(method.percentile);
  // A 16-bit step is far finer than a bin, so the histogram cannot show a gain from clipping.
  return precision == Precision::int8 ? least_error_range(precision, scales) : range_;
}

Distributions calibrate(const Graph& model, const std::vector<std::string>& tensors, const SampleStream& samples,
                        bool histograms, Progress& progress) {
  if (tensors.empty()) return {};
  return calibrate(Session(model, with_state_outputs(tensors, samples)), tensors, samples, histograms, progress);
}

Distributions calibrate(const Session& session, const std::vector<std::string>& tensors, const SampleStream& samples,
                        bool histograms, Progress& progress) {
  Distributions distributions;
  for (const std::string& tensor : tensors) distributions[tensor];
  const auto pass = [&](void (Distribution::*take)(std::span<const float>)) {
    run_stream(session, samples, [&](size_t, const TensorMap& values) {
      parallel_for(tensors.size(),
                   [&](size_t i) { (distributions.at(tensors[i]).*take)(values.at(tensors[i]).values<float>()); });
      progress.advance(1);
    });
  };
  progress.start("Calibrating", samples.indices.size() * (histograms ? 2 : 1));
  pass(&Distribution::widen);
  if (histograms) pass(&Distribution::count);
  progress.finish();
  return distributions;
}

}  // namespace layerscope
