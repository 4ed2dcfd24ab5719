#pragma once

// The SIMD loops. Each runs on the best instruction set that the CPU has.

#include <cstddef>
#include <optional>
#include <span>

#include "stats/sums.h"
#include "tensor/shape.h"

namespace layerscope {

// Both sides of a block fit the first-level cache, so a second look at it reads no memory.
inline constexpr size_t block_elements = 2048;

// Consecutive elements of both sides, at most `block_elements`.
struct FloatBlock {
  const float* reference = nullptr;
  const float* target = nullptr;
  size_t count = 0;
};

// The sums in one pass, each within 1e-6, but for `clipped`. Relative errors need a division, which costs as much as
// all the rest. Empty if float32 cannot promise the accuracy: with NaN or Inf, or squares that overflow or vanish.
std::optional<Sums> sum_block(const FloatBlock& block, bool with_relative_errors);

// How many reference values lie outside [low, high].
size_t count_outside(const FloatBlock& block, float low, float high);

// Adds each element to its channel, in float64. `first` is the block's place in a tensor that is split as `axis`.
void add_channel_energy(const FloatBlock& block, size_t first, const AxisSplit& axis, std::span<Energy> channels);

// The first element whose absolute error is at least `error`; `count` if there is none.
size_t find_error(const FloatBlock& block, float error);

}  // namespace layerscope
