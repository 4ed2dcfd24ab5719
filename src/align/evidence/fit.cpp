#include "align/evidence/fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>

namespace layerscope::evidence {
namespace {

constexpr int64_t places_compared = 2048;
constexpr double close_misfit = 0.04;  // 14 dB. Healthy 8-bit layers lie far below; a Relu against its input far above.
constexpr double few_values = 32;      // Below this, distance is better evidence than correlation.
constexpr double correlation_floor = 0.4;
constexpr float no_value = std::numeric_limits<float>::quiet_NaN();

template <typename T>
T load(std::string_view bytes, int64_t offset) {
  T value;
  std::memcpy(&value, &bytes[static_cast<size_t>(offset) * sizeof(T)], sizeof(T));
  return value;
}

float value_at(std::string_view bytes, DType dtype, int64_t offset) {
  switch (dtype) {
    case DType::f32:
      return load<float>(bytes, offset);
    case DType::f64:
      return static_cast<float>(load<double>(bytes, offset));
    case DType::f16:
      return half_to_float(load<uint16_t>(bytes, offset));
    case DType::bf16:
      return bfloat_to_float(load<uint16_t>(bytes, offset));
    case DType::i4:
    case DType::i8:
      return load<int8_t>(bytes, offset);
    case DType::i16:
      return load<int16_t>(bytes, offset);
    case DType::u16:
      return load<uint16_t>(bytes, offset);
    case DType::i32:
      return static_cast<float>(load<int32_t>(bytes, offset));
    case DType::u32:
      return static_cast<float>(load<uint32_t>(bytes, offset));
    case DType::i64:
      return static_cast<float>(load<int64_t>(bytes, offset));
    case DType::u64:
      return static_cast<float>(load<uint64_t>(bytes, offset));
    default:
      return load<uint8_t>(bytes, offset);
  }
}

// Of the places where both sides are finite.
struct Moments {
  double count = 0;
  double reference_mean = 0;
  double dump_mean = 0;
  double reference_variance = 0;
  double dump_variance = 0;
  double covariance = 0;

  bool both_vary() const { return reference_variance > 0 && dump_variance > 0; }
  double correlation() const { return both_vary() ? covariance / std::sqrt(reference_variance * dump_variance) : 0; }
};

Moments moments_of(const Picks& reference, const Picks& dump) {
  Moments m;
  // Sums are taken about the first pair, which keeps a small spread around a large mean exact.
  double reference_origin = 0;
  double dump_origin = 0;
  for (size_t i = 0; i < std::min(reference.size(), dump.size()); ++i) {
    if (!std::isfinite(reference[i]) || !std::isfinite(dump[i])) continue;
    if (m.count++ == 0) std::tie(reference_origin, dump_origin) = std::pair(reference[i], dump[i]);
    const double r = reference[i] - reference_origin;
    const double t = dump[i] - dump_origin;
    m.reference_mean += r;
    m.dump_mean += t;
    m.reference_variance += r * r;
    m.dump_variance += t * t;
    m.covariance += r * t;
  }
  if (m.count == 0) return m;
  const double r = m.reference_mean / m.count;
  const double t = m.dump_mean / m.count;
  return {m.count,
          r + reference_origin,
          t + dump_origin,
          m.reference_variance / m.count - r * r,
          m.dump_variance / m.count - t * t,
          m.covariance / m.count - r * t};
}

// The share of the variance that a straight line leaves unexplained, raised where few values could fit by chance.
double unexplained_share(const Moments& m) {
  constexpr double chance = 1e-4;
  constexpr double least = 1e-12;
  constexpr double many_values = 200;
  if (!m.both_vary() || m.count < 3) return 1;
  const double share = std::max(1 - m.correlation() * m.correlation(), least);
  return std::min(m.count > many_values ? share : share * std::pow(chance, -2 / (m.count - 2)), 1.0);
}

double misfit_of(const Moments& m, bool codes) {
  if (m.count == 0) return 1;
  const double unexplained = unexplained_share(m);
  if (codes) return m.covariance > 0 ? unexplained : 1;
  const double shift = m.reference_mean - m.dump_mean;
  const double error = m.reference_variance + m.dump_variance - 2 * m.covariance + shift * shift;
  const double power =
      std::max(m.reference_variance + m.reference_mean * m.reference_mean, m.dump_variance + m.dump_mean * m.dump_mean);
  const double distance = power > 0 ? std::clamp(error / power, 0.0, 1.0) : 0;
  if (m.reference_variance <= 0 && m.dump_variance <= 0) return distance;
  // Tensors with a large mean are all near each other, so a small distance cannot outweigh a poor correlation.

  const double misfit = std::max(std::sqrt(unexplained * distance), correlation_floor * unexplained);
  return m.count < few_values ? std::min(misfit, 4 * distance) : misfit;
}

Picks sorted_finite(Picks picks) {
  std::erase_if(picks, [](float value) { return !std::isfinite(value); });
  std::ranges::sort(picks);
  return picks;
}

Picks quantiles_of(const Picks& picks) {
  constexpr size_t steps = 64;
  const Picks sorted = sorted_finite(picks);
  Picks quantiles;
  for (size_t i = 0; i < steps && !sorted.empty(); ++i)
    quantiles.push_back(sorted[(2 * i + 1) * sorted.size() / (2 * steps)]);
  return quantiles;
}

}  // namespace

std::vector<Place> choose_places(const std::vector<size_t>& samples, int64_t elements) {
  const int64_t total = elements * static_cast<int64_t>(samples.size());
  // Steps of the golden ratio never bunch up; a step without common factors never repeats or keeps to one channel.
  auto step = static_cast<int64_t>(static_cast<double>(total) / std::numbers::phi);
  while (total > 0 && std::gcd(step, total) != 1) ++step;
  std::vector<Place> places;
  for (int64_t i = 0, at = 0; i < std::min(total, places_compared); ++i, at = (at + step) % total) {
    places.push_back({samples[at / elements], at % elements});
  }
  return places;
}

Picks pick(const std::vector<Tensor>& samples, std::span<const Place> places) {
  Picks picks;
  picks.reserve(places.size());
  for (const Place& place : places) {
    const Tensor& value = samples[place.sample];
    const bool present = value.is_numeric() && std::cmp_less(place.index, value.size());
    picks.push_back(present ? value_at(value.bytes(), value.dtype(), place.index) : no_value);
  }
  return picks;
}

Picks pick(const std::vector<Tensor>& samples, size_t bytes, const Form& form, std::span<const Place> places) {
  std::vector<std::string_view> contents;
  for (const Tensor& value : samples) {
    contents.push_back(value.is_numeric() && value.bytes().size() == bytes ? value.bytes() : std::string_view());
  }
  Picks picks;
  picks.reserve(places.size());
  for (const Place& place : places) {
    const std::string_view content = contents[place.sample];
    picks.push_back(!content.empty() ? value_at(content, form.dtype, form.offset(place.index)) : no_value);
  }
  return picks;
}

bool Fit::is_close() const { return misfit < close_misfit && !constant; }

bool Fit::is_related() const {
  constexpr double deviations = 5;
  constexpr double least = 0.3;
  return is_close() || (std::abs(correlation) > least && std::abs(correlation) * std::sqrt(count) > deviations);
}

Fit measure_fit(const Picks& reference, const Picks& dump, bool codes) {
  const Moments m = moments_of(reference, dump);
  return {misfit_of(m, codes), m.correlation(), m.count, m.count > 0 && !m.both_vary()};
}

Sketch::Sketch(const Picks& picks) : unit_(length) {
  const Picks first(picks.begin(), picks.begin() + static_cast<ptrdiff_t>(std::min(length, picks.size())));
  const Moments m = moments_of(first, first);
  count_ = m.count;
  mean_ = m.dump_mean;
  variance_ = m.dump_variance;
  if (variance_ <= 0) return;
  const double norm = std::sqrt(variance_ * count_);
  for (size_t i = 0; i < first.size(); ++i) {
    if (std::isfinite(first[i])) unit_[i] = static_cast<float>((first[i] - mean_) / norm);
  }
  std::copy_n(unit_.begin(), head_.size(), head_.begin());
  for (const float value : head_) head_energy_ += value * value;
}

double Sketch::misfit(const Sketch& dump, bool codes) const {
  std::array<float, 16> lanes{};  // Independent sums, which the compiler may vectorise.
  for (size_t i = 0; i < length; i += lanes.size()) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] += unit_[i + lane] * dump.unit_[i + lane];
  }
  const double covariance = std::accumulate(lanes.begin(), lanes.end(), 0.0) * std::sqrt(variance_ * dump.variance_);
  return misfit_of({std::min(count_, dump.count_), mean_, dump.mean_, variance_, dump.variance_, covariance}, codes);
}

double Sketch::least_misfit(const Sketch& dump) const {
  if (std::min(count_, dump.count_) < few_values || variance_ <= 0 || dump.variance_ <= 0) return 0;
  std::array<float, 16> lanes{};
  for (size_t i = 0; i < head_.size(); i += lanes.size()) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] += head_[i + lane] * dump.head_[i + lane];
  }
  // The rests of two unit vectors add no more to the correlation than the product of their lengths.
  constexpr float rounding = 1e-5F;
  const float rest = 1 - (head_energy_ + dump.head_energy_) / 2;
  const float most = std::min(std::abs(std::reduce(lanes.begin(), lanes.end())) + rest + rounding, 1.0F);
  return correlation_floor * (1 - most * most);
}

double resemblance(const Picks& reference, const Picks& dump, bool codes) {
  const Moments m = moments_of(quantiles_of(reference), quantiles_of(dump));
  if (!m.both_vary()) return m.count > 0 && m.reference_variance <= 0 && m.dump_variance <= 0 ? 1 : 0;
  constexpr double sharpness = 4;  // Sorted values always correlate well.
  const double shape = std::max(0.0, 1 - sharpness * unexplained_share(m));
  return codes ? shape : (shape + 1 - std::sqrt(misfit_of(m, false))) / 2;
}

bool lies_on_grid(const Picks& picks) {
  constexpr double most_steps = 70000;  // 16 bits, and some slack.
  constexpr double tolerance = 0.05;
  Picks levels = sorted_finite(picks);
  levels.erase(std::unique(levels.begin(), levels.end()), levels.end());
  if (levels.size() < 3) return true;
  Picks gaps(levels.size());
  std::adjacent_difference(levels.begin(), levels.end(), gaps.begin());
  gaps.erase(gaps.begin());
  const double step = std::ranges::min(gaps);
  if ((levels.back() - levels.front()) / step > most_steps) return false;
  const auto whole =
      std::ranges::count_if(gaps, [&](double gap) { return std::abs(std::remainder(gap / step, 1.0)) < tolerance; });
  return static_cast<double>(whole) >= (1 - tolerance) * static_cast<double>(gaps.size());
}

bool is_rounding_of(const Picks& rounded, const Picks& values) {
  std::vector<std::pair<float, float>> points;
  for (size_t i = 0; i < std::min(rounded.size(), values.size()); ++i) {
    if (std::isfinite(values[i]) && std::isfinite(rounded[i])) points.emplace_back(values[i], rounded[i]);
  }
  std::ranges::sort(points);
  return std::ranges::is_sorted(points, {}, &std::pair<float, float>::second);
}

bool holds_whole_numbers(const Picks& picks) {
  constexpr float largest_exact = 1 << 24;  // Above this, every float32 is whole.
  return std::ranges::all_of(picks, [](float value) {
    return std::isnan(value) || (std::abs(value) < largest_exact && value == std::trunc(value));
  });
}

bool has_sane_magnitudes(const Picks& picks) {
  const auto absurd = std::ranges::count_if(picks, [](float value) {
    return std::isfinite(value) && value != 0 && (std::abs(value) < 1e-20F || std::abs(value) > 1e15F);
  });
  return static_cast<size_t>(absurd) * 10 <= picks.size();
}

Encoding recover_encoding(const Picks& reference, const Picks& codes, DType dtype) {
  const auto [lowest, highest] = value_range(dtype);
  Picks unsaturated = codes;
  std::ranges::replace_if(unsaturated, [=](float code) { return code <= lowest || code >= highest; }, no_value);
  Moments m = moments_of(reference, unsaturated);
  constexpr double related = 0.7;
  constexpr double enough = 4;
  if (m.count < enough || m.correlation() < related) m = moments_of(reference, codes);
  if (!m.both_vary()) return Encoding::per_tensor(dtype, 1, std::llround(m.dump_mean - m.reference_mean));
  // The noise is in the codes, so regressing them on the reference does not shrink the slope.
  double slope = m.correlation() >= related ? m.covariance / m.reference_variance
                                            : std::sqrt(m.dump_variance / m.reference_variance);
  const double zero_point = std::round(m.dump_mean - slope * m.reference_mean);
  if (m.correlation() >= related) {  // Again, through the whole-numbered zero point.
    slope = (m.covariance + m.reference_mean * (m.dump_mean - zero_point)) /
            (m.reference_variance + m.reference_mean * m.reference_mean);
  }
  return Encoding::per_tensor(dtype, 1 / slope, std::llround(zero_point));
}

}  // namespace layerscope::evidence
