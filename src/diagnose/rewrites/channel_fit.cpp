#include "diagnose/rewrites/channel_fit.h"

#include <cmath>

#include "stats/mask.h"

namespace layerscope::diagnosis {

void ChannelFit::Sums::add(const Sums& other) {
  *this = {count + other.count, x + other.x, y + other.y, xx + other.xx, xy + other.xy, yy + other.yy};
}

std::optional<std::pair<double, double>> ChannelFit::Sums::line(bool with_offset) const {
  const double weight = with_offset && count > 0 ? 1 / count : 0;
  const double x_spread = xx - weight * x * x;
  const double shared = xy - weight * x * y;
  const bool follows = x_spread > threshold::float_noise * xx &&
                       square(shared) > threshold::unrelated * x_spread * (yy - weight * y * y);
  if (!follows) return with_offset ? line(false) : std::nullopt;
  return std::pair(shared / x_spread, weight * (y - shared / x_spread * x));
}

ChannelFit::ChannelFit(const Series& expected, const Series& found, int64_t axis, Interval open)
    : axis_(axis), channels_(split_at(found[0].shape(), axis).size) {
  constexpr int64_t values_from_a_row = 256;
  const Interval seen = value_count(found) > threshold::values_for_a_fit ? extent(found) : Interval();
  open.low = std::max<float>(open.low, mask_ceiling);
  for (size_t sample = 0; sample < found.size(); ++sample) {
    const auto [outer, size, inner] = split_at(found[sample].shape(), axis);
    if (size != std::ssize(channels_)) continue;
    const auto xs = expected[sample].values<float>();
    const auto ys = found[sample].values<float>();
    const int64_t stride = (inner / values_from_a_row) | 1;
    for (int64_t row = 0; row < outer * size; ++row) {
      for (int64_t i = row * inner; i < (row + 1) * inner; i += stride) {
        const double x = xs[i];
        const double y = ys[i];
        if (x > open.low && x < open.high && y > seen.low && y < seen.high)
          channels_[row % size].add({1, x, y, x * x, x * y, y * y});
      }
    }
  }
  for (const Sums& channel : channels_) all_.add(channel);
}

bool ChannelFit::suits(const Rescaling& rescaling) const {
  return rescaling.gain.size() == 1 || (rescaling.axis == axis_ && rescaling.gain.size() == channels_.size());
}

Rescaling ChannelFit::best(Form form, const std::optional<Rescaling>& prior) const {
  const bool by_channel = form == Form::channel_gains || form == Form::channel_lines;
  const bool has_prior = by_channel && prior && suits(*prior);
  Rescaling rescaling{.axis = axis_};
  for (const Sums& sums : by_channel ? std::span(channels_) : std::span(&all_, 1)) {
    const double otherwise = has_prior ? prior->gain[rescaling.gain.size() % prior->gain.size()] : 1;
    const auto [gain, offset] =
        sums.line(form == Form::line || form == Form::channel_lines).value_or(std::pair(otherwise, 0.0));
    rescaling.gain.push_back(gain);
    rescaling.offset.push_back(offset);
  }
  return rescaling;
}

double ChannelFit::residual(const std::optional<Rescaling>& rescaling, std::optional<Form> fitted) const {
  double left = 0;
  for (size_t c = 0; c < channels_.size(); ++c) {
    const Sums& s = channels_[c];
    const double gain = rescaling ? rescaling->gain[c % rescaling->gain.size()] : 1;
    const double offset = rescaling ? rescaling->offset[c % rescaling->gain.size()] : 0;
    left += s.yy + gain * (gain * s.xx - 2 * s.xy) + offset * (offset * s.count + 2 * gain * s.x - 2 * s.y);
  }
  const size_t parameters =
      fitted ? rescaling.value().gain.size() * (fitted == Form::line || fitted == Form::channel_lines ? 2 : 1) : 0;
  const double spare = all_.count - 2 * static_cast<double>(parameters);
  if (all_.yy == 0) return 0;
  return spare > 0 ? std::max(left / all_.yy, threshold::float_noise) * all_.count / spare : Interval().high;
}

}  // namespace layerscope::diagnosis
