#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace layerscope {

// "hann" and "sqrt-hann" are periodic, and "hamming" is symmetric. Zeros on both sides bring it to `size`.
std::vector<double> make_window(const std::string& name, int64_t length, int64_t size);

// A short-time Fourier transform of any size, one frame at a time.
class Stft {
 public:
  // With `center`, frame t lies around point t * hop, and the signal is mirrored at its ends.
  Stft(std::vector<double> window, int64_t hop, bool center);

  int64_t bins() const { return std::ssize(window_) / 2 + 1; }
  int64_t frames_in(int64_t points) const;
  int64_t points_for(int64_t frames) const;
  std::vector<std::complex<double>> frame(std::span<const float> signal, int64_t index) const;

 private:
  std::vector<double> window_;
  int64_t hop_;
  int64_t margin_;
};

// Triangular filters on HTK's mel scale, each with a peak of 1: one row of weights over the bins for each band.
std::vector<std::vector<double>> mel_filters(int64_t bands, double low_hz, double high_hz, int64_t stft_size,
                                             int64_t rate);

}  // namespace layerscope
