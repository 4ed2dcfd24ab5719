#pragma once

#include "diagnose/measure/series.h"

namespace layerscope::diagnosis {

// Least squares between expected and found values, for each entry along one axis. It leaves out what a clamp or a
// mask has hidden.
class ChannelFit {
 public:
  // `open` is the range inside which the expected values were not clamped.
  ChannelFit(const Series& expected, const Series& found, int64_t axis, Interval open);

  enum class Form { gain, line, channel_gains, channel_lines };
  // A channel whose values tell nothing keeps its part of `prior`, if that fits, or else stays as it is.
  Rescaling best(Form form, const std::optional<Rescaling>& prior) const;
  bool suits(const Rescaling& rescaling) const;
  // The share of the found values' energy that is left. It is raised for parameters that were fitted to these values.
  double residual(const std::optional<Rescaling>& rescaling, std::optional<Form> fitted = {}) const;

 private:
  struct Sums {
    double count = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;
    void add(const Sums& other);
    std::optional<std::pair<double, double>> line(bool with_offset) const;
  };

  int64_t axis_;
  std::vector<Sums> channels_;
  Sums all_;
};

}  // namespace layerscope::diagnosis
