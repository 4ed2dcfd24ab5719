#include "stats/tally.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "stats/kernel.h"
#include "stats/mask.h"
#include "tensor/convert.h"
#include "tensor/scale_runs.h"

namespace layerscope {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

bool fits_float(DType dtype) { return dtype == DType::f32 || element_size(dtype) <= 2; }
bool is_wide_integer(DType dtype) { return dtype == DType::i64 || dtype == DType::u64; }

// Float64 cannot tell large 64-bit integers apart, so they are subtracted first.
std::vector<double> wide_integer_errors(const Tensor& reference, const Tensor& target) {
  const auto value = [](const Tensor& tensor, size_t at) -> __int128 {
    if (tensor.dtype() == DType::u64) return tensor.values<uint64_t>()[at];
    return tensor.values<int64_t>()[at];
  };
  std::vector<double> errors(reference.size());
  for (size_t at = 0; at < errors.size(); ++at)
    errors[at] = static_cast<double>(value(target, at) - value(reference, at));
  return errors;
}

// The largest float32 that is not above `value`.
float float_below(double value) {
  constexpr float largest = std::numeric_limits<float>::max();
  const auto nearest = static_cast<float>(std::clamp<double>(value, -largest, largest));
  return nearest > value ? std::nextafter(nearest, -largest) : nearest;
}

// The values that an encoding holds to within half a step.
ValueRange reach_of(const Encoding& encoding, size_t index) {
  const auto [low, high] = encoding.range(index);
  const double margin = encoding.is_affine() ? std::abs(encoding.scale[index]) / 2 : 0;
  return {low - margin, high + margin};
}

bool has_axis(const Shape& shape, int64_t axis) { return axis >= -std::ssize(shape) && axis < std::ssize(shape); }

// One sample's comparison, in blocks. SIMD takes the ordinary blocks; a float64 loop takes the others.
template <typename T>
class SampleScan {
 public:
  SampleScan(const Tensor& reference, const Tensor& target, const StatsPlan& plan, int64_t sample)
      : reference_tensor_(convert(reference, dtype_of<T>())),
        target_tensor_(convert(target, dtype_of<T>())),
        reference_(reference_tensor_.values<T>()),
        target_(target_tensor_.values<T>()),
        plan_(plan),
        sample_(sample),
        mask_settled_(plan.plain || !is_float(reference.dtype())) {
    if (is_wide_integer(reference.dtype()) && is_wide_integer(target.dtype())) {
      exact_errors_ = wide_integer_errors(reference, target);
    }
    tally_.samples = 1;
    tally_.elements = std::ssize(reference_);
    tally_.not_float = !plan.plain && !is_float(reference.dtype());
    if (plan.channel_axis && has_axis(reference.shape(), *plan.channel_axis) && !reference_.empty()) {
      axis_ = split_at(reference.shape(), *plan.channel_axis);
      if (axis_.size > 1) tally_.channels.resize(axis_.size);
    }
    if (plan.encoding && plan.encoding->scale.size() <= 1) reach_ = reach_of(*plan.encoding, 0);
  }

  Tally run() && {
    for (size_t first = 0; first < reference_.size(); first += block_elements) {
      if (!add_fast_block(first)) add_careful_block(first);
    }
    for (const Peak& peak : peaks_) {
      const size_t at =
          peak.is_block ? peak.at + find_error(float_block(peak.at), static_cast<float>(peak.error)) : peak.at;
      tally_.outliers.add({sample_, static_cast<int64_t>(at), reference_[at], target_[at]});
    }
    if (plan_.encoding && plan_.encoding->is_affine()) add_steps(*plan_.encoding);
    tally_.worst_sample = sample_;
    tally_.worst_sample_energy = tally_.sums.energy;
    if (plan_.plot_range) {
      tally_.subset = Subset::of(reference_, target_, sample_, *plan_.plot_range, floor_);
      tally_.series.add(sample_, tally_.sums.energy);
    }
    return std::move(tally_);
  }

 private:
  // A block's largest error. Its place is looked for only if it stays among the sample's worst.
  struct Peak {
    double error = 0;
    size_t at = 0;
    bool is_block = false;
  };

  size_t block_size(size_t first) const { return std::min(block_elements, reference_.size() - first); }
  Position position(size_t at) const { return {sample_, static_cast<int64_t>(at)}; }

  FloatBlock float_block(size_t first) const {
    if constexpr (std::is_same_v<T, float>) return {&reference_[first], &target_[first], block_size(first)};
    return {};
  }

  // The search for a mask waits for the first value that could belong to one.
  bool is_masked(double value) {
    if (value > mask_ceiling) return false;
    if (!std::exchange(mask_settled_, true) && holds_mask(reference_tensor_)) floor_ = mask_ceiling;
    return value <= floor_;
  }

  bool add_fast_block(size_t first) {
    const FloatBlock block = float_block(first);
    if (block.count == 0) return false;
    std::optional<Sums> sums = sum_block(block, !plan_.plain);
    if (!sums || !sums->reference_range || is_masked(sums->reference_range->min)) return false;
    if (sums->reference_range->min < reach_.min || sums->reference_range->max > reach_.max) {
      sums->clipped = static_cast<int64_t>(count_outside(block, -float_below(-reach_.min), float_below(reach_.max)));
    }
    tally_.sums.add(*sums);
    if (!tally_.channels.empty()) add_channel_energy(block, first, axis_, tally_.channels);
    if (sums->mismatches > 0 && !tally_.first_mismatch) {
      const float* const end = block.reference + block.count;
      tally_.first_mismatch =
          position(first + (std::mismatch(block.reference, end, block.target).first - block.reference));
    }
    note_peak({sums->max_error, first, true});
    return true;
  }

  void add_careful_block(size_t first) {
    Sums sums;
    Peak peak;
    auto channel = static_cast<int64_t>(first) / axis_.inner % axis_.size;
    auto in_run = static_cast<int64_t>(first) % axis_.inner;
    ValueRange reference_range{unbounded, -unbounded};
    ValueRange target_range = reference_range;
    const auto cover = [](ValueRange& range, double value) {
      range = {std::min(range.min, value), std::max(range.max, value)};
    };
    for (size_t at = first; at < first + block_size(first); ++at, ++in_run) {
      if (in_run == axis_.inner) {
        in_run = 0;
        channel = channel + 1 == axis_.size ? 0 : channel + 1;
      }
      const double r = reference_[at];
      const double t = target_[at];
      const double error = std::abs(exact_errors_.empty() ? t - r : exact_errors_[at]);
      const bool differs = std::isfinite(error) ? error != 0 : r != t && !(std::isnan(r) && std::isnan(t));
      if (differs && sums.mismatches++ == 0) keep_earlier(tally_.first_mismatch, position(at));
      if (std::isfinite(r) && is_masked(r)) {
        note_masked(at, t);
        continue;
      }
      if (std::isfinite(r)) {
        cover(reference_range, r);
        sums.clipped += r < reach_.min || r > reach_.max ? 1 : 0;
      }
      if (std::isfinite(t)) cover(target_range, t);
      if (!std::isfinite(r) || !std::isfinite(t)) {
        note_non_finite(at, differs);
        continue;
      }
      score(r, t, error, sums);
      if (!tally_.channels.empty()) tally_.channels[channel].add({r * r, error * error});
      if (error > peak.error) peak = {error, at, false};
    }
    sums.max_error = peak.error;
    if (reference_range.min <= reference_range.max) sums.reference_range = reference_range;
    if (target_range.min <= target_range.max) sums.target_range = target_range;
    tally_.sums.add(sums);
    note_peak(peak);
  }

  void score(double r, double t, double error, Sums& sums) const {
    ++sums.scored;
    sums.energy.add({r * r, error * error});
    sums.target_squares += t * t;
    sums.products += r * t;
    sums.abs_errors += error;
    if (plan_.plain || r == 0) return;
    sums.relative_errors += error / std::abs(r);
    ++sums.nonzero;
  }

  // A mask that became -Inf, as in float16, still masks.
  void note_masked(size_t at, double t) {
    Exclusions& exclusions = tally_.exclusions;
    ++exclusions.masked;
    if (std::isfinite(t)) exclusions.masked_target_max = std::max(exclusions.masked_target_max.value_or(t), t);
    if (std::isnan(t) || t == unbounded) note_non_finite(at, true);
  }

  void note_non_finite(size_t at, bool differs) {
    Exclusions& exclusions = tally_.exclusions;
    exclusions.reference_non_finite += std::isfinite(reference_[at]) ? 0 : 1;
    exclusions.target_non_finite += std::isfinite(target_[at]) ? 0 : 1;
    if (differs && exclusions.non_finite_mismatches++ == 0) exclusions.first_non_finite_mismatch = position(at);
  }

  void note_peak(const Peak& peak) {
    const size_t most = plan_.plot_range ? Outliers::per_sample : 1;
    if (peak.error <= (peaks_.size() == most ? peaks_.back().error : 0)) return;
    if (peaks_.size() == most) peaks_.pop_back();
    peaks_.insert(std::ranges::upper_bound(peaks_, peak.error, std::greater{}, &Peak::error), peak);
  }

  void add_steps(const Encoding& encoding) {
    if (encoding.is_per_tensor()) {
      const double step = std::abs(encoding.scale[0]);
      const Sums& sums = tally_.sums;
      if (step > 0) tally_.steps = {sums.scored, sums.energy.noise / step / step, sums.max_error / step};
      return;
    }
    if (!has_axis(reference_tensor_.shape(), encoding.axis)) return;
    const auto [outer, size, inner] = split_at(reference_tensor_.shape(), encoding.axis);
    const int64_t block = std::min(encoding.block_size, size);
    const int64_t blocks = block > 0 ? (size + block - 1) / block : 0;
    if (std::ssize(encoding.scale) != (block > 0 ? outer * blocks * inner : size)) return;
    std::vector<Grid> grids;  // Of the last run, which the next often shares.
    std::optional<size_t> first_grid;
    const auto add_run = [&](size_t first, size_t count, size_t index, auto stride) {
      if (std::exchange(first_grid, index) != index) {
        grids.resize(stride == 0 ? 1 : count);
        for (size_t i = 0; i < grids.size(); ++i)
          grids[i] = {reach_of(encoding, index + i), 1 / std::abs(encoding.scale[index + i])};
      }
      add_run_steps(first, count, grids.data(), stride);
    };
    for_each_scale_run(reference_tensor_.shape(), encoding, add_run);
  }

  // One of several scales.
  struct Grid {
    ValueRange reach;
    double per_step = 0;
  };

  void add_run_steps(size_t first, size_t count, const Grid* grid, size_t stride) {
    StepSums run;
    int64_t clipped = 0;
    for (size_t at = first; at < first + count; ++at, grid += stride) {
      const double r = reference_[at];
      if (!std::isfinite(r) || r <= floor_) continue;
      clipped += r < grid->reach.min || r > grid->reach.max ? 1 : 0;
      const double steps = std::abs(target_[at] - r) * grid->per_step;
      if (std::isfinite(steps)) run = {run.count + 1, run.squares + steps * steps, std::max(run.max, steps)};
    }
    tally_.sums.clipped += clipped;
    tally_.steps.add(run);
  }

  Tensor reference_tensor_;
  Tensor target_tensor_;
  std::span<const T> reference_;
  std::span<const T> target_;
  std::vector<double> exact_errors_;
  const StatsPlan& plan_;
  int64_t sample_;
  AxisSplit axis_;
  ValueRange reach_{-unbounded, unbounded};
  bool mask_settled_;
  double floor_ = -unbounded;  // Reference values at or below it are masked.
  std::vector<Peak> peaks_;    // Largest first.
  Tally tally_;
};

// A sample with an error and no signal is the worst there can be.
std::pair<double, int64_t> sample_rank(const Tally& tally) {
  const Energy& energy = tally.worst_sample_energy;
  return {energy.noise > 0 ? energy.signal / energy.noise : unbounded, tally.worst_sample};
}

}  // namespace

Tally tally_sample(const Tensor& reference, const Tensor& target, const StatsPlan& plan, int64_t sample) {
  if (fits_float(reference.dtype()) && fits_float(target.dtype())) {
    return SampleScan<float>(reference, target, plan, sample).run();
  }
  return SampleScan<double>(reference, target, plan, sample).run();
}

void Tally::add(const Tally& other) {
  if (other.samples > 0 && (samples == 0 || sample_rank(other) < sample_rank(*this))) {
    worst_sample = other.worst_sample;
    worst_sample_energy = other.worst_sample_energy;
  }
  samples += other.samples;
  elements += other.elements;
  shape_mismatches += other.shape_mismatches;
  not_float |= other.not_float;
  sums.add(other.sums);
  exclusions.add(other.exclusions);
  steps.add(other.steps);
  keep_earlier(first_mismatch, other.first_mismatch);
  channels.resize(std::max(channels.size(), other.channels.size()));
  for (size_t i = 0; i < other.channels.size(); ++i) channels[i].add(other.channels[i]);
  outliers.add(other.outliers);
  subset.add(other.subset);
  series.add(other.series);
}

}  // namespace layerscope
