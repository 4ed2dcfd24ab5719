#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "hardware/profile.h"
#include "runtime/stream.h"
#include "stats/figures.h"

namespace layerscope {

struct CalibrationMethod {
  enum class Kind { minmax, percentile, mse };
  Kind kind = Kind::minmax;
  double percentile = 99.99;
};
// "minmax", "mse", "percentile" or "percentile:99.9".
CalibrationMethod parse_calibration_method(const std::string& text);
std::string to_string(const CalibrationMethod& method);

// What one tensor held over the calibration samples. Its size does not grow with them.
class Distribution {
 public:
  void widen(std::span<const float> values);
  // The second pass, once the range is whole. Without it, every method gives the whole range.
  void count(std::span<const float> values);

  ValueRange range() const { return range_; }
  // The range that `method` would encode.
  ValueRange choose_range(const CalibrationMethod& method, Precision precision, Scales scales) const;

 private:
  double bin_width() const;
  ValueRange percentile_range(double percentile) const;
  ValueRange least_error_range(Precision precision, Scales scales) const;
  double squared_error(ValueRange range, Precision precision, Scales scales) const;

  ValueRange range_;
  std::vector<double> bins_;  // Zeros are counted apart, as every encoding holds them exactly.
  double zeros_ = 0;
};

using Distributions = std::map<std::string, Distribution>;

// Runs the float model over the samples: once for the ranges of `tensors`, and once more if histograms are wanted.
Distributions calibrate(const Graph& model, const std::vector<std::string>& tensors, const SampleStream& samples,
                        bool histograms, Progress& progress);
// The same with a session that taps the tensors, and the outputs that the samples feed back.
Distributions calibrate(const Session& session, const std::vector<std::string>& tensors, const SampleStream& samples,
                        bool histograms, Progress& progress);

}  // namespace layerscope
