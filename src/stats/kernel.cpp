#include "stats/kernel.h"

#include <algorithm>
#include <cmath>

// These add nothing that the loops use, and each would be compiled once more.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stats/kernel.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.
// This must follow.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace layerscope::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Doubles = hn::ScalableTag<double>;
using Counts = hn::RebindToSigned<Floats>;

// Each float32 addition may be off by 6e-8, so a lane takes this many before it is emptied into float64.
constexpr size_t additions_in_float = 16;

// The CPU's own prefetcher stops at the end of each page. Asking for an address past the tensor's end is harmless.
HWY_INLINE void prefetch_ahead(const float* values) {
  constexpr uintptr_t distance = 2048;
  const uintptr_t address = reinterpret_cast<uintptr_t>(values) + distance;
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

HWY_INLINE hn::Vec<Doubles> add_widened(hn::Vec<Doubles> total, hn::Vec<Floats> part) {
  return hn::Add(total, hn::Add(hn::PromoteLowerTo(Doubles(), part), hn::PromoteUpperTo(Doubles(), part)));
}

HWY_INLINE hn::Vec<Counts> add_true(hn::Vec<Counts> counts, hn::Mask<Floats> mask) {
  return hn::Sub(counts, hn::BitCast(Counts(), hn::VecFromMask(Floats(), mask)));  // True is -1.
}

template <bool with_relative_errors>
HWY_INLINE Sums sum_lanes_for(const FloatBlock& block) {
  const Floats d;
  const Doubles wide;
  const size_t lanes = hn::Lanes(d);
  const auto zero = hn::Zero(d);
  auto signal = hn::Zero(wide), noise = signal, squares = signal, products = signal, errors = signal, ratios = signal;
  auto nonzero = hn::Zero(Counts()), mismatches = nonzero;
  auto min_r = hn::Set(d, block.reference[0]), max_r = min_r;
  auto min_t = hn::Set(d, block.target[0]), max_t = min_t;
  auto max_e = zero;

  for (size_t at = 0; at < block.count;) {
    auto rr = zero, ee = zero, tt = zero, rt = zero, abs_e = zero, ratio = zero;
    const auto sum = [&](hn::Vec<Floats> r, hn::Vec<Floats> t) HWY_ATTR {
      const auto e = hn::AbsDiff(t, r);
      rr = hn::MulAdd(r, r, rr);
      ee = hn::MulAdd(e, e, ee);
      tt = hn::MulAdd(t, t, tt);
      rt = hn::MulAdd(r, t, rt);
      abs_e = hn::Add(abs_e, e);
      if constexpr (with_relative_errors) {
        const auto has_value = hn::Ne(r, zero);
        ratio = hn::Add(ratio, hn::IfThenElseZero(has_value, hn::Div(e, hn::Abs(r))));
        nonzero = add_true(nonzero, has_value);
      }
      mismatches = add_true(mismatches, hn::Ne(r, t));
      max_e = hn::Max(max_e, e);
    };
    const auto bound = [&](hn::Vec<Floats> r, hn::Vec<Floats> t) HWY_ATTR {
      min_r = hn::Min(min_r, r);
      max_r = hn::Max(max_r, r);
      min_t = hn::Min(min_t, t);
      max_t = hn::Max(max_t, t);
    };
    const size_t stop = std::min(block.count, at + additions_in_float * lanes);
    for (; at + lanes <= stop; at += lanes) {
      prefetch_ahead(block.reference + at);
      prefetch_ahead(block.target + at);
      const auto r = hn::LoadU(d, block.reference + at);
      const auto t = hn::LoadU(d, block.target + at);
      sum(r, t);
      bound(r, t);
    }
    if (at < stop) {
      // Spare lanes hold 0 for the sums, and a value already seen for the ranges.
      const auto live = hn::FirstN(d, stop - at);
      const auto r = hn::LoadN(d, block.reference + at, stop - at);
      const auto t = hn::LoadN(d, block.target + at, stop - at);
      sum(r, t);
      bound(hn::IfThenElse(live, r, min_r), hn::IfThenElse(live, t, min_t));
      at = stop;
    }
    signal = add_widened(signal, rr);
    noise = add_widened(noise, ee);
    squares = add_widened(squares, tt);
    products = add_widened(products, rt);
    errors = add_widened(errors, abs_e);
    ratios = add_widened(ratios, ratio);
  }
  return {.scored = static_cast<int64_t>(block.count),
          .energy = {hn::ReduceSum(wide, signal), hn::ReduceSum(wide, noise)},
          .target_squares = hn::ReduceSum(wide, squares),
          .products = hn::ReduceSum(wide, products),
          .abs_errors = hn::ReduceSum(wide, errors),
          .relative_errors = hn::ReduceSum(wide, ratios),
          .nonzero = hn::ReduceSum(Counts(), nonzero),
          .max_error = hn::ReduceMax(d, max_e),
          .mismatches = hn::ReduceSum(Counts(), mismatches),
          .reference_range = ValueRange{hn::ReduceMin(d, min_r), hn::ReduceMax(d, max_r)},
          .target_range = ValueRange{hn::ReduceMin(d, min_t), hn::ReduceMax(d, max_t)}};
}

Sums sum_lanes(const FloatBlock& block, bool with_relative_errors) {
  return with_relative_errors ? sum_lanes_for<true>(block) : sum_lanes_for<false>(block);
}

size_t count_outside_lanes(const FloatBlock& block, float low, float high) {
  const Floats d;
  auto counts = hn::Zero(Counts());
  size_t at = 0;
  for (; at + hn::Lanes(d) <= block.count; at += hn::Lanes(d)) {
    const auto r = hn::LoadU(d, block.reference + at);
    counts = add_true(counts, hn::Or(hn::Lt(r, hn::Set(d, low)), hn::Gt(r, hn::Set(d, high))));
  }
  return hn::ReduceSum(Counts(), counts) + std::count_if(block.reference + at, block.reference + block.count,
                                                         [=](float r) { return r < low || r > high; });
}

HWY_INLINE hn::Vec<Doubles> load_widened(const float* values) {
  return hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), values));
}

HWY_INLINE void add_element(double r, double t, Energy& energy) { energy.add({r * r, (t - r) * (t - r)}); }

// Elements of one channel.
HWY_INLINE void add_run(const float* reference, const float* target, size_t count, Energy& channel) {
  const Doubles d;
  const size_t lanes = hn::Lanes(d);
  // Two sets of sums, so that one addition need not wait for the last.
  auto signal = hn::Zero(d), noise = signal, signal2 = signal, noise2 = signal;
  size_t at = 0;
  for (; at + 2 * lanes <= count; at += 2 * lanes) {
    const auto r = load_widened(reference + at), r2 = load_widened(reference + at + lanes);
    const auto e = hn::Sub(load_widened(target + at), r), e2 = hn::Sub(load_widened(target + at + lanes), r2);
    signal = hn::MulAdd(r, r, signal);
    noise = hn::MulAdd(e, e, noise);
    signal2 = hn::MulAdd(r2, r2, signal2);
    noise2 = hn::MulAdd(e2, e2, noise2);
  }
  Energy run{hn::ReduceSum(d, hn::Add(signal, signal2)), hn::ReduceSum(d, hn::Add(noise, noise2))};
  for (; at < count; ++at) add_element(reference[at], target[at], run);
  channel.add(run);
}

// One element for each of consecutive channels.
HWY_INLINE void add_row(const float* reference, const float* target, size_t count, Energy* channels) {
  static_assert(sizeof(Energy) == 2 * sizeof(double));
  const Doubles d;
  size_t at = 0;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    const auto r = load_widened(reference + at);
    const auto e = hn::Sub(load_widened(target + at), r);
    auto signal = hn::Zero(d), noise = signal;
    auto* const pairs = reinterpret_cast<double*>(channels + at);
    hn::LoadInterleaved2(d, pairs, signal, noise);
    hn::StoreInterleaved2(hn::MulAdd(r, r, signal), hn::MulAdd(e, e, noise), d, pairs);
  }
  for (; at < count; ++at) add_element(reference[at], target[at], channels[at]);
}

void add_channel_lanes(const FloatBlock& block, size_t first, const AxisSplit& axis, Energy* channels) {
  const auto inner = static_cast<size_t>(axis.inner);
  const auto size = static_cast<size_t>(axis.size);
  size_t channel = first / inner % size;
  size_t done = first % inner;
  for (size_t at = 0; at < block.count; done = 0) {
    const size_t count = std::min(block.count - at, inner == 1 ? size - channel : inner - done);
    if (inner == 1) {
      add_row(block.reference + at, block.target + at, count, channels + channel);
      channel = 0;
    } else {
      add_run(block.reference + at, block.target + at, count, channels[channel]);
      channel = channel + 1 == size ? 0 : channel + 1;
    }
    at += count;
  }
}

size_t find_error_lanes(const FloatBlock& block, float error) {
  const Floats d;
  size_t at = 0;
  for (; at + hn::Lanes(d) <= block.count; at += hn::Lanes(d)) {
    const auto errors = hn::AbsDiff(hn::LoadU(d, block.target + at), hn::LoadU(d, block.reference + at));
    if (!hn::AllFalse(d, hn::Ge(errors, hn::Set(d, error)))) break;
  }
  while (at < block.count && std::abs(block.target[at] - block.reference[at]) < error) ++at;
  return at;
}

}  // namespace
}  // namespace layerscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerscope {
namespace {

HWY_EXPORT(sum_lanes);
HWY_EXPORT(count_outside_lanes);
HWY_EXPORT(add_channel_lanes);
HWY_EXPORT(find_error_lanes);

// Whether values up to `largest` keep their squares in float32. Far smaller ones beside them do not matter.
bool squares_survive(double largest) { return largest == 0 || largest > 1e-12; }
bool squares_survive(const std::optional<ValueRange>& range) {
  return range && squares_survive(std::max(-range->min, range->max));
}

}  // namespace

std::optional<Sums> sum_block(const FloatBlock& block, bool with_relative_errors) {
  if (block.count == 0) return Sums{};
  const Sums sums = HWY_DYNAMIC_DISPATCH(sum_lanes)(block, with_relative_errors);
  const bool accurate =
      std::isfinite(sums.energy.signal + sums.energy.noise + sums.target_squares + sums.relative_errors) &&
      squares_survive(sums.max_error) && squares_survive(sums.reference_range) && squares_survive(sums.target_range);
  return accurate ? std::optional(sums) : std::nullopt;
}

size_t count_outside(const FloatBlock& block, float low, float high) {
  return HWY_DYNAMIC_DISPATCH(count_outside_lanes)(block, low, high);
}

void add_channel_energy(const FloatBlock& block, size_t first, const AxisSplit& axis, std::span<Energy> channels) {
  HWY_DYNAMIC_DISPATCH(add_channel_lanes)(block, first, axis, channels.data());
}

size_t find_error(const FloatBlock& block, float error) { return HWY_DYNAMIC_DISPATCH(find_error_lanes)(block, error); }

}  // namespace layerscope
#endif
