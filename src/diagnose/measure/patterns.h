#pragma once

#include "diagnose/measure/series.h"

namespace layerscope::diagnosis {

// A simple change that turns the expected values into those found.
struct Match {
  const char* pattern = nullptr;
  std::string words;    // Completes "its values are ...".
  double residual = 0;  // The energy that it leaves unexplained.
  Figure gain;
  Figure offset;
  std::optional<int64_t> channel;
};

// Each finds the best change of its kind. Where `found` stops at the ends of its range, it is taken to be saturated.
Match match_gain(const Series& expected, const Series& found);
std::optional<Match> match_missing_relu(const Series& expected, const Series& found);
std::optional<Match> match_channel_gains(const Series& expected, const Series& found, int64_t axis);
std::optional<Match> match_channel_order(const Series& expected, const Series& found, int64_t axis);
std::optional<Match> match_shift(const Series& expected, const Series& found);

// The entries of `tensor` along `axis`, in the given order.
Tensor take_along(const Tensor& tensor, int64_t axis, const std::vector<int64_t>& order);

}  // namespace layerscope::diagnosis
