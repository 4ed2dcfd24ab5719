#include "stats/mask.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr double mask_gap = 20;              // How many times larger than any other value a mask is.
constexpr double mask_rounding = 1.0 / 128;  // One step of bfloat16.
// Transformers have a few real activations in the thousands, but a mask covers at least one token in a thousand or so.
constexpr size_t rarest_mask = 2048;
constexpr double beyond_activations = -1e8;

template <typename T>
bool holds_mask_in(std::span<const T> values) {
  double top = -std::numeric_limits<double>::max();
  double bottom = 0;
  double rest = 0;
  size_t low_count = 0;
  size_t rest_count = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    if (value <= mask_ceiling) {
      top = std::max(top, value);
      bottom = std::min(bottom, value);
      ++low_count;
    } else {
      rest = std::max(rest, std::abs(value));
      ++rest_count;
    }
    if (rest * mask_gap > -top) return false;
  }
  if (low_count == 0 || rest_count == 0) return false;
  if (top > beyond_activations && low_count * rarest_mask < values.size()) return false;
  // Hidden scores may be larger than the visible ones, hence the factor.
  const auto near = [&](double value, double level) {
    return std::abs(value - level) <= 4 * rest - level * mask_rounding;
  };
  return near(top, bottom) || std::ranges::all_of(values, [&](double value) {
           return !std::isfinite(value) || value > mask_ceiling || near(value, top) || near(value, bottom);
         });
}

}  // namespace

bool holds_mask(const Tensor& reference) {
  if (reference.dtype() == DType::f32) return holds_mask_in(reference.values<float>());
  return holds_mask_in(convert(reference, DType::f64).values<double>());
}

}  // namespace layerscope
