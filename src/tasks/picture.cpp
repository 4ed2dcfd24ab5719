#include "tasks/picture.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "files/image.h"
#include "samples/spectrum.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr int64_t least_picture_side = 8;
constexpr int64_t longest_drawn_side = 320;
constexpr int64_t spectrogram_window = 256;
constexpr float spectrogram_range_db = 70;

Tensor shrunk(const Tensor& image, Interpolation interpolation) {
  const int64_t longest = std::max(image.shape()[0], image.shape()[1]);
  if (longest <= longest_drawn_side) return image;
  const auto side = [&](int64_t size) { return std::max<int64_t>(size * longest_drawn_side / longest, 1); };
  return resize_image(image, side(image.shape()[0]), side(image.shape()[1]), interpolation, true);
}

float power_db(double real, double imaginary) {
  return static_cast<float>(10 * std::log10(real * real + imaginary * imaginary + 1e-20));
}

// Frequency x time, in decibels, from the highest frequency down.
Tensor spectrogram(std::span<const float> wave) {
  const int64_t hop = std::max(spectrogram_window / 4, std::ssize(wave) / longest_drawn_side);
  const Stft stft(make_window("hann", spectrogram_window, spectrogram_window), hop, false);
  const int64_t frames = stft.frames_in(std::ssize(wave));
  std::vector<float> levels(stft.bins() * frames);
  for (int64_t time = 0; time < frames; ++time) {
    const auto frame = stft.frame(wave, time);
    for (int64_t bin = 0; bin < stft.bins(); ++bin)
      levels[(stft.bins() - 1 - bin) * frames + time] = power_db(frame[bin].real(), frame[bin].imag());
  }
  return Tensor::from({stft.bins(), frames, 1}, levels);
}

// Likewise, from real and imaginary parts along the first or last of three axes. A transform has an odd number of bins.
Tensor spectrum_levels(const Tensor& parts) {
  Tensor pairs = parts.shape()[0] == 2 ? transpose(parts, {1, 2, 0}) : parts;
  if (pairs.shape()[0] % 2 == 0 && pairs.shape()[1] % 2 == 1) pairs = transpose(pairs, {1, 0, 2});
  const int64_t bins = pairs.shape()[0];
  const int64_t frames = pairs.shape()[1];
  const std::span<const float> values = pairs.values<float>();
  std::vector<float> levels(bins * frames);
  for (int64_t i = 0; i < bins * frames; ++i)
    levels[(bins - 1 - i / frames) * frames + i % frames] = power_db(values[2 * i], values[2 * i + 1]);
  return Tensor::from({bins, frames, 1}, levels);
}

struct Drawable {
  Tensor levels;  // Height x width x channels.
  bool in_decibels = false;
};

std::optional<Drawable> drawable(const Tensor& tensor) {
  if (!tensor.is_numeric()) return std::nullopt;
  const Tensor floats = convert(tensor, DType::f32);
  if (const std::optional<PictureShape> picture = picture_shape(tensor.shape())) {
    const auto [height, width, channels, channels_first] = *picture;
    return Drawable{channels_first ? transpose(floats.reshaped({channels, height, width}), {1, 2, 0})
                                   : floats.reshaped({height, width, channels})};
  }
  const Shape sizes = without_ones(tensor.shape());
  if (sizes.size() == 1 && sizes[0] >= 8 * spectrogram_window)
    return Drawable{spectrogram(floats.values<float>()), true};
  if (sizes.size() == 3 && (sizes[0] == 2 || sizes[2] == 2) && sizes[1] >= least_picture_side)
    return Drawable{spectrum_levels(floats.reshaped(sizes)), true};
  if (sizes.size() == 2 && std::ranges::min(sizes) >= least_picture_side)
    return Drawable{floats.reshaped({sizes[0], sizes[1], 1})};
  return std::nullopt;
}

}  // namespace

std::optional<PictureShape> picture_shape(const Shape& shape) {
  if (shape.size() != 3 && !(shape.size() == 4 && shape[0] == 1)) return std::nullopt;
  const auto last = shape.end() - 3;
  for (const PictureShape& picture :
       {PictureShape{last[1], last[2], last[0], true}, {last[0], last[1], last[2], false}}) {
    const bool has_colours = picture.channels == 3 || (picture.channels == 1 && shape.size() == 4);
    if (has_colours && std::min(picture.height, picture.width) >= least_picture_side) return picture;
  }
  return std::nullopt;
}

std::optional<std::string> draw_tensor(const Tensor& tensor, const Tensor& like, bool is_bgr) {
  const std::optional<Drawable> drawn = drawable(tensor);
  const std::optional<Drawable> scale = drawable(like);
  if (!drawn || !scale) return std::nullopt;
  float low = HUGE_VALF;
  float high = -HUGE_VALF;
  for (const float level : scale->levels.values<float>()) {
    if (std::isfinite(level)) std::tie(low, high) = std::pair(std::min(low, level), std::max(high, level));
  }
  if (scale->in_decibels) low = high - spectrogram_range_db;
  const std::span<const float> levels = drawn->levels.values<float>();
  const bool swaps = is_bgr && drawn->levels.shape()[2] == 3;
  std::vector<float> pixels(levels.size());
  for (size_t i = 0; i < pixels.size(); ++i)
    pixels[i] = 255 * (levels[swaps ? i + 2 - i % 3 * 2 : i] - low) / (high - low);
  return jpeg_url(shrunk(convert(Tensor::from(drawn->levels.shape(), pixels), DType::u8), Interpolation::bilinear));
}

std::string draw_classes(const std::vector<int64_t>& classes, int64_t height, int64_t width) {
  constexpr double golden_angle = 2.39996;  // Neighbouring classes get distant hues.
  constexpr double opacity = 170;
  std::vector<uint8_t> pixels;
  pixels.reserve(4 * classes.size());
  for (const int64_t label : classes) {
    for (int channel = 0; channel < 3; ++channel)
      pixels.push_back(static_cast<uint8_t>(
          140 + 115 * std::cos(golden_angle * static_cast<double>(label) - channel * 2 * std::numbers::pi / 3)));
    pixels.push_back(static_cast<uint8_t>(label == 0 ? 0 : opacity));
  }
  return png_url(shrunk(Tensor::from({height, width, 4}, pixels), Interpolation::nearest));
}

}  // namespace layerscope
