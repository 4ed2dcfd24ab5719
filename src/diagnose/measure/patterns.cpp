#include "diagnose/measure/patterns.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

double residual_of(const Series& prediction, const Series& found) {
  return distance(clamped(prediction, extent(found)), found);
}

// Fits lines where both sides may have been clamped. A zero among values that are never negative is what a Relu left
// of some negative value, so it only bounds the result.
class ClampedFit {
 public:
  ClampedFit(const Series& expected, const Series& found)
      : seen_(extent(found)), rectified_(extent(expected).low == 0) {}

  void add(double x, double y) {
    all_.add(x, y);
    if (y > seen_.low && y < seen_.high && !is_bound(x)) inside_.add(x, y);
  }
  // Gain and offset.
  std::pair<double, double> line() const {
    const LineFit& fit = inside_.count() >= threshold::values_for_a_channel ? inside_ : all_;
    return {fit.gain(), fit.offset()};
  }
  double residual(std::pair<double, double> line, double x, double y) const {
    const double error = y - seen_.clamp(static_cast<float>(line.first * x + line.second));
    return is_bound(x) && error < 0 ? 0 : square(error);
  }

 private:
  bool is_bound(double x) const { return rectified_ && x == 0; }

  Interval seen_;
  bool rectified_;
  LineFit inside_;
  LineFit all_;
};

// The size of `axis`, if it is the same in every sample and each channel has enough values.
std::optional<int64_t> channel_count(const Series& series, int64_t axis) {
  if (std::ssize(series[0].shape()) <= axis) return std::nullopt;
  const int64_t count = split_at(series[0].shape(), axis).size;
  const bool steady = std::ranges::all_of(series, [&](const Tensor& tensor) {
    return tensor.shape().size() == series[0].shape().size() && split_at(tensor.shape(), axis).size == count;
  });
  const bool enough = count > 1 && value_count(series) / count >= threshold::values_for_a_channel;
  return steady && enough ? std::optional(count) : std::nullopt;
}

// A few hundred values of each channel, from the same places in all, centred and scaled to length 1.
std::vector<std::vector<float>> channel_profiles(const Series& series, int64_t axis, int64_t count) {
  constexpr int64_t length = 256;
  const int64_t stride = (static_cast<int64_t>(value_count(series)) / count / length) | 1;
  std::vector<std::vector<float>> profiles(count);
  for (const Tensor& tensor : series) {
    const auto [outer, size, inner] = split_at(tensor.shape(), axis);
    const auto values = tensor.values<float>();
    for (int64_t place = 0; place < outer * inner; place += stride) {
      for (int64_t c = 0; c < size; ++c)
        profiles[c].push_back(values[(place / inner * size + c) * inner + place % inner]);
    }
  }
  for (std::vector<float>& profile : profiles) {
    const double mean = std::accumulate(profile.begin(), profile.end(), 0.0) / static_cast<double>(profile.size());
    double spread = 0;
    for (const float value : profile) spread += square(value - mean);
    for (float& value : profile) value = spread > 0 ? static_cast<float>((value - mean) / std::sqrt(spread)) : 0;
  }
  return profiles;
}

std::string order_text(const std::vector<int64_t>& order) {
  const int64_t count = std::ssize(order);
  std::vector<int64_t> votes(count);
  int64_t reversed = 0;
  std::vector<std::string> moved;
  for (int64_t c = 0; c < count; ++c) {
    ++votes[(c - order[c] + count) % count];
    reversed += order[c] == count - 1 - c ? 1 : 0;
    if (order[c] != c && moved.size() < 3) moved.push_back(fmt::format("{} holds {}", c, order[c]));
  }
  const int64_t turn = std::ranges::max_element(votes) - votes.begin();
  if (reversed > threshold::most * count) return "the channels are reversed";
  if (turn != 0 && votes[turn] > threshold::most * count) {
    return fmt::format("the channels are rotated by {}", 2 * turn > count ? turn - count : turn);
  }
  return "channel " + join(moved, ", ");
}

}  // namespace

Tensor take_along(const Tensor& tensor, int64_t axis, const std::vector<int64_t>& order) {
  const auto [outer, size, inner] = split_at(tensor.shape(), axis);
  Tensor result(DType::f32, tensor.shape());
  const float* in = tensor.values<float>().data();
  float* out = result.mutable_values<float>().data();
  for (int64_t row = 0; row < outer * size; ++row) {
    std::copy_n(in + (row - row % size + order[row % size]) * inner, inner, out + row * inner);
  }
  return result;
}

Match match_gain(const Series& expected, const Series& found) {
  ClampedFit fit(expected, found);
  for_each_pair(expected, found, [&](double x, double y) { fit.add(x, y); });
  const auto [gain, offset] = fit.line();
  Match match{.gain = gain, .offset = offset};
  for_each_pair(expected, found, [&](double x, double y) { match.residual += fit.residual({gain, offset}, x, y); });
  // A term that makes under a tenth of the error is noise of the fit.
  const double gain_part =
      std::abs(gain - 1) * std::sqrt(energy(expected) / static_cast<double>(value_count(expected)));
  const bool scaled = gain_part > std::abs(offset) / threshold::explains;
  const bool shifted = std::abs(offset) > gain_part / threshold::explains;
  match.pattern = scaled ? pattern::gain : pattern::offset;
  match.words = scaled ? fmt::format("the expected ones times a gain of {}", number(gain)) : "the expected ones";
  if (shifted) match.words += fmt::format(" plus an offset of {}", number(offset));
  return match;
}

std::optional<Match> match_missing_relu(const Series& expected, const Series& found) {
  const Interval seen = extent(found);
  if (extent(expected).low != 0 || seen.low >= 0 || seen.high <= 0) return std::nullopt;
  return Match{
      .pattern = pattern::missing_relu,
      .words = fmt::format("the expected ones, but negative (down to {}) where zeros are due", number(seen.low)),
      .residual = residual_of(expected, clamped(found, {0, seen.high}))};
}

std::optional<Match> match_channel_gains(const Series& expected, const Series& found, int64_t axis) {
  const std::optional<int64_t> count = channel_count(found, axis);
  if (!count) return std::nullopt;
  const auto each = [&](const auto& visit) {
    for (size_t sample = 0; sample < found.size(); ++sample) {
      const auto [outer, size, inner] = split_at(found[sample].shape(), axis);
      const auto x = expected[sample].values<float>();
      const auto y = found[sample].values<float>();
      for (int64_t row = 0; row < outer * size; ++row) {
        for (int64_t i = row * inner; i < (row + 1) * inner; ++i) visit(row % size, x[i], y[i]);
      }
    }
  };
  std::vector fits(*count, ClampedFit(expected, found));
  std::vector<double> errors(*count);
  each([&](int64_t c, double x, double y) {
    fits[c].add(x, y);
    errors[c] += square(y - x);
  });
  std::vector<std::pair<double, double>> lines;
  for (const ClampedFit& fit : fits) lines.push_back(fit.line());
  const int64_t worst = std::ranges::max_element(errors) - errors.begin();
  Match match{.pattern = pattern::channel_gain, .channel = worst};
  each([&](int64_t c, double x, double y) { match.residual += fits[c].residual(lines[c], x, y); });
  match.words = fmt::format("the expected ones with a gain and an offset for each channel (channel {}: {} and {})",
                            worst, number(lines[worst].first), number(lines[worst].second));
  return match;
}

std::optional<Match> match_channel_order(const Series& expected, const Series& found, int64_t axis) {
  constexpr int64_t most_channels = 2048;  // Every channel is tried against every other.
  const std::optional<int64_t> count = channel_count(found, axis);
  if (!count || *count > most_channels) return std::nullopt;
  const auto sources = channel_profiles(expected, axis, *count);
  const auto targets = channel_profiles(found, axis, *count);
  std::vector<int64_t> order(*count);
  bool any_moved = false;
  for (int64_t c = 0; c < *count; ++c) {
    const auto likeness = [&](int64_t source) {
      return std::transform_reduce(targets[c].begin(), targets[c].end(), sources[source].begin(), 0.0F);
    };
    order[c] = c;
    float best = likeness(c);
    for (int64_t source = 0; source < *count; ++source) {
      if (const float value = likeness(source); value > best) std::tie(best, order[c]) = std::pair(value, source);
    }
    any_moved = any_moved || order[c] != c;
  }
  if (!any_moved) return std::nullopt;
  Series reordered;
  for (const Tensor& tensor : expected) reordered.push_back(take_along(tensor, axis, order));
  // Weights that were moved without their scales and biases leave a gain and an offset in each channel too.
  const double residual =
      std::min(residual_of(reordered, found), match_channel_gains(reordered, found, axis)->residual);
  return Match{.pattern = pattern::channel_order,
               .words = fmt::format("the expected ones in another order along axis {}: {}", axis, order_text(order)),
               .residual = residual};
}

std::optional<Match> match_shift(const Series& expected, const Series& found) {
  const int64_t rank = std::ssize(found[0].shape());
  if (rank < 3 || std::ranges::any_of(found, [&](const Tensor& t) { return std::ssize(t.shape()) != rank; })) {
    return std::nullopt;
  }
  // The last two axes of NCHW, the middle two of NHWC, or the last of a sequence.
  std::optional<Match> best;
  for (int64_t axis = std::max<int64_t>(rank - 3, 1); axis + 1 < rank; ++axis) {
    for (int64_t move = 0; move < 25; ++move) {
      const int64_t down = move / 5 - 2;
      const int64_t right = move % 5 - 2;
      if (right == 0 && (down == 0 || axis == 1)) continue;  // Along axis 1 alone it is a channel order.
      double error = 0;
      double count = 0;
      for (size_t sample = 0; sample < found.size(); ++sample) {
        const int64_t height = found[sample].shape()[axis];
        const auto [outer, width, inner] = split_at(found[sample].shape(), axis + 1);
        const auto x = expected[sample].values<float>();
        const auto y = found[sample].values<float>();
        const int64_t stride = (std::ssize(y) / 8192) | 1;
        for (int64_t i = 0; i < std::ssize(y); i += stride) {
          const int64_t column = i / inner % width - right;
          const int64_t row = i / inner / width % height - down;
          if (column < 0 || column >= width || row < 0 || row >= height) continue;
          error += square(static_cast<double>(y[i]) - x[i - (down * width + right) * inner]);
          count += 1;
        }
      }
      const double residual = error / count * static_cast<double>(value_count(found));
      if (count < threshold::values_for_a_channel || (best && best->residual <= residual)) continue;
      best = Match{.pattern = pattern::shift,
                   .words = fmt::format("the expected ones shifted by {} along axis {} and by {} along axis {}", down,
                                        axis, right, axis + 1),
                   .residual = residual};
    }
  }
  return best;
}

}  // namespace layerscope::diagnosis
