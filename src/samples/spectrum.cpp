#include "samples/spectrum.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "base/error.h"

namespace layerscope {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

double window_value(const std::string& name, double index, double length) {
  const double hann = 0.5 - 0.5 * std::cos(full_turn * index / length);
  if (name == "hann") return hann;
  if (name == "sqrt-hann") return std::sqrt(hann);
  if (name == "hamming") return 0.54 - 0.46 * std::cos(full_turn * index / std::max(length - 1, 1.0));
  if (name == "rectangular") return 1;
  fail("--window {}: expected hann, sqrt-hann, hamming or rectangular", name);
}

// Reflects an index at both ends, without repeating the end points.
int64_t mirrored(int64_t index, int64_t size) {
  const int64_t period = std::max<int64_t>(2 * (size - 1), 1);
  const int64_t phase = std::abs(index) % period;
  return phase < size ? phase : period - phase;
}

double hz_to_mel(double hz) { return 2595 * std::log10(1 + hz / 700); }
double mel_to_hz(double mel) { return 700 * (std::pow(10, mel / 2595) - 1); }

}  // namespace

std::vector<double> make_window(const std::string& name, int64_t length, int64_t size) {
  std::vector<double> window(static_cast<size_t>(size));
  for (int64_t i = 0; i < length; ++i) {
    window[static_cast<size_t>((size - length) / 2 + i)] =
        window_value(name, static_cast<double>(i), static_cast<double>(length));
  }
  return window;
}

Stft::Stft(std::vector<double> window, int64_t hop, bool center)
    : window_(std::move(window)), hop_(hop), margin_(center ? std::ssize(window_) / 2 : 0) {}

int64_t Stft::frames_in(int64_t points) const {
  const int64_t spare = points + 2 * margin_ - std::ssize(window_);
  return spare < 0 ? 0 : spare / hop_ + 1;
}

int64_t Stft::points_for(int64_t frames) const { return (frames - 1) * hop_ + std::ssize(window_) - 2 * margin_; }

std::vector<std::complex<double>> Stft::frame(std::span<const float> signal, int64_t index) const {
  std::vector<double> values = window_;
  int64_t point = index * hop_ - margin_;
  for (double& value : values) value *= signal[static_cast<size_t>(mirrored(point++, std::ssize(signal)))];
  if (values.size() == 1) return {values[0]};
  thread_local Eigen::FFT<double> transform({}, Eigen::FFT<double>::HalfSpectrum);  // It keeps a plan for each size.
  std::vector<std::complex<double>> spectrum;
  transform.fwd(spectrum, values);
  return spectrum;
}

std::vector<std::vector<double>> mel_filters(int64_t bands, double low_hz, double high_hz, int64_t stft_size,
                                             int64_t rate) {
  const double step = (hz_to_mel(high_hz) - hz_to_mel(low_hz)) / static_cast<double>(bands + 1);
  const auto edge = [&](int64_t index) { return mel_to_hz(hz_to_mel(low_hz) + step * static_cast<double>(index)); };
  std::vector<std::vector<double>> filters;
  for (int64_t band = 0; band < bands; ++band) {
    const double left = edge(band);
    const double peak = edge(band + 1);
    const double right = edge(band + 2);
    std::vector<double>& weights = filters.emplace_back();
    for (int64_t bin = 0; bin <= stft_size / 2; ++bin) {
      const double hz = static_cast<double>(bin * rate) / static_cast<double>(stft_size);
      weights.push_back(std::max(0.0, std::min((hz - left) / (peak - left), (right - hz) / (right - peak))));
    }
  }
  return filters;
}

}  // namespace layerscope
