// Separable resampling: first along rows, then along columns. By hand, as it must give the pixels of both Pillow and
// OpenCV.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "files/image.h"

namespace layerscope {
namespace {

// The source pixels that make one resized pixel: `weights[i]` is for pixel `first + i`.
struct ResizeTaps {
  int64_t first = 0;
  std::vector<double> weights;
};

double kernel_radius(Interpolation interpolation, bool antialias) {
  switch (interpolation) {
    case Interpolation::bilinear:
      return 1;
    case Interpolation::bicubic:
      return 2;
    case Interpolation::lanczos:
      return antialias ? 3 : 4;
    default:
      return 0.5;
  }
}

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double kernel_weight(Interpolation interpolation, bool antialias, double offset) {
  const double radius = kernel_radius(interpolation, antialias);
  const double x = std::abs(offset);
  if (x >= radius) return 0;
  if (interpolation == Interpolation::bilinear) return 1 - x;
  if (interpolation == Interpolation::lanczos) return sinc(x) * sinc(x / radius);
  const double a = antialias ? -0.5 : -0.75;  // Keys' free parameter, which the two libraries set differently.
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
}

ResizeTaps filter_taps(double center, double step, int64_t size, Interpolation interpolation, bool antialias) {
  const bool is_area = interpolation == Interpolation::area;
  const double stretch = antialias || is_area ? std::max(step, 1.0) : 1;
  const double reach = kernel_radius(interpolation, antialias) * stretch + 1;
  const auto low = static_cast<int64_t>(std::floor(center - reach));
  const auto high = static_cast<int64_t>(std::ceil(center + reach));
  ResizeTaps taps{std::max<int64_t>(low, 0)};
  taps.weights.resize(static_cast<size_t>(std::min(high, size) - taps.first));
  for (int64_t pixel = low; pixel < high; ++pixel) {
    // Past the edge, Pillow drops a tap and OpenCV repeats the last pixel.
    const int64_t inside = std::clamp<int64_t>(pixel, 0, size - 1);
    if (antialias && inside != pixel) continue;
    const auto left = static_cast<double>(pixel);
    taps.weights[static_cast<size_t>(inside - taps.first)] +=
        is_area ? std::max(0.0, std::min(left + 1, center + step / 2) - std::max(left, center - step / 2))
                : kernel_weight(interpolation, antialias, (left - center + 0.5) * (1 / stretch));
  }
  const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
  for (double& weight : taps.weights) weight /= total;
  return taps;
}

std::vector<ResizeTaps> axis_taps(int64_t from, int64_t to, Interpolation interpolation, bool antialias) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  std::vector<ResizeTaps> taps;
  // Pillow finds the nearest pixel from a running sum, whose rounding decides ties.
  double running = step / 2;
  for (int64_t i = 0; i < to; ++i, running += step) {
    const auto place = static_cast<double>(i);
    if (interpolation == Interpolation::nearest) {
      taps.push_back({std::min(static_cast<int64_t>(antialias ? running : place * step), from - 1), {1}});
    } else {
      taps.push_back(filter_taps((place + 0.5) * step, step, from, interpolation, antialias));
    }
  }
  return taps;
}

template <typename Out>
Out to_level(double value) {
  if constexpr (std::is_floating_point_v<Out>) {
    return static_cast<Out>(value);
  } else {
    return static_cast<Out>(std::clamp<double>(std::floor(value + 0.5), 0, std::numeric_limits<Out>::max()));
  }
}

template <typename In, typename Out>
Tensor resize_axis(const Tensor& image, int64_t axis, const std::vector<ResizeTaps>& all_taps) {
  Shape shape = image.shape();
  const auto [outer, size, inner] = split_at(shape, axis);
  shape[static_cast<size_t>(axis)] = static_cast<int64_t>(all_taps.size());
  Tensor resized(dtype_of<Out>(), shape);
  Out* into = resized.mutable_values<Out>().data();
  std::vector<double> sums(static_cast<size_t>(inner));
  for (int64_t line = 0; line < outer; ++line) {
    for (const ResizeTaps& taps : all_taps) {
      std::ranges::fill(sums, 0);
      const In* from = image.values<In>().data() + (line * size + taps.first) * inner;
      for (const double weight : taps.weights) {
        for (double& sum : sums) sum += weight * *from++;
      }
      into = std::ranges::transform(sums, into, to_level<Out>).out;
    }
  }
  return resized;
}

template <typename Level>
Tensor resize_levels(const Tensor& image, const std::vector<ResizeTaps>& rows, const std::vector<ResizeTaps>& columns,
                     bool round_between_passes) {
  if (round_between_passes) return resize_axis<Level, Level>(resize_axis<Level, Level>(image, 1, columns), 0, rows);
  return resize_axis<float, Level>(resize_axis<Level, float>(image, 1, columns), 0, rows);
}

}  // namespace

Tensor resize_image(const Tensor& image, int64_t height, int64_t width, Interpolation interpolation, bool antialias) {
  if (image.shape()[0] == height && image.shape()[1] == width) return image;
  const auto rows = axis_taps(image.shape()[0], height, interpolation, antialias);
  const auto columns = axis_taps(image.shape()[1], width, interpolation, antialias);
  const bool like_pillow = antialias && interpolation != Interpolation::area;
  return image.dtype() == DType::u8 ? resize_levels<uint8_t>(image, rows, columns, like_pillow)
                                    : resize_levels<uint16_t>(image, rows, columns, like_pillow);
}

}  // namespace layerscope
