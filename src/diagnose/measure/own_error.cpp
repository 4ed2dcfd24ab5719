#include "diagnose/measure/own_error.h"

#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

// Takes values that the site's activation has already clamped.
float inherent_error(const Interval& held, float reference, float replay, float target) {
  return target - held.clamp(replay) + inherent_clipping(held, reference, replay);
}

double squared(float value) { return static_cast<double>(value) * value; }

OwnSums careful_sums(const Site& site, const Triple& triple) {
  const auto reference = triple.reference.values<float>();
  const auto replay = triple.replay.values<float>();
  const auto target = triple.target.values<float>();
  OwnSums sums;
  for (size_t i = 0; i < reference.size(); ++i) {
    if (!is_judged(site, reference[i], replay[i])) continue;
    if (!std::isfinite(target[i])) {
      ++sums.non_finite;
      continue;
    }
    const float r = site.kept.clamp(reference[i]);
    const float p = site.kept.clamp(replay[i]);
    const float t = site.kept.clamp(target[i]);
    sums.merge({squared(r), squared(p), squared(t - p), squared(inherent_error(site.held, r, p, t)), squared(t - r)});
  }
  return sums;
}

// For finite values without a mask. Each lane has sums of its own, which lets the compiler use SIMD.
OwnSums quick_sums(const Site& site, const Triple& triple) {
  constexpr size_t lanes = 256;
  const float* reference = triple.reference.values<float>().data();
  const float* replay = triple.replay.values<float>().data();
  const float* target = triple.target.values<float>().data();
  const Interval kept = site.kept;
  const Interval held = site.held;
  float partial[5][lanes] = {};
  for (size_t first = 0, size = triple.reference.size(); first < size; first += lanes) {
    for (size_t i = 0, count = std::min(lanes, size - first); i < count; ++i) {
      const float r = kept.clamp(reference[first + i]);
      const float p = kept.clamp(replay[first + i]);
      const float t = kept.clamp(target[first + i]);
      const float inherent = inherent_error(held, r, p, t);
      partial[0][i] += r * r;
      partial[1][i] += p * p;
      partial[2][i] += (t - p) * (t - p);
      partial[3][i] += inherent * inherent;
      partial[4][i] += (t - r) * (t - r);
    }
  }
  OwnSums sums;
  for (size_t i = 0; i < lanes; ++i)
    sums.merge({partial[0][i], partial[1][i], partial[2][i], partial[3][i], partial[4][i]});
  return sums;
}

}  // namespace

std::optional<Triple> make_triple(const Site& site, const Observation& seen, const Tensor& replay) {
  const auto target = seen.target.find(site.name);
  if (target == seen.target.end() || !replay.is_numeric()) return std::nullopt;
  const Tensor& reference = seen.reference.at(site.name);
  if (target->second.shape() != replay.shape() || reference.shape() != replay.shape()) return std::nullopt;
  const Tensor padded = convert(reference, DType::f32);
  const Tensor hole = Tensor::from<float>({}, {std::nanf("")});
  return Triple{site.padding != nullptr ? site.padding->filled(site.name, padded, hole, seen.reference) : padded,
                convert(replay, DType::f32), convert(target->second, DType::f32), seen.index, padded};
}

void OwnSums::merge(const OwnSums& other) {
  reference += other.reference;
  replay += other.replay;
  own += other.own;
  inherent += other.inherent;
  accumulated += other.accumulated;
  non_finite += other.non_finite;
}

double OwnSums::share() const {
  const double signal = std::max(reference, replay);
  return inherent == 0 ? 0 : (signal == 0 ? 1 : inherent / signal);
}

OwnSums own_sums(const Site& site, const Triple& triple) {
  const Figures& figures = *site.figures;
  if (figures.masked + figures.reference_non_finite + figures.target_non_finite > 0) return careful_sums(site, triple);
  const OwnSums sums = quick_sums(site, triple);
  constexpr double least_safe = 1e-20;  // Below this, the squares of small errors vanish in float32.
  const bool safe = std::isfinite(sums.reference + sums.replay + sums.own + sums.inherent + sums.accumulated) &&
                    sums.replay > least_safe;
  return safe ? sums : careful_sums(site, triple);
}

Tensor with_own_error(const Site& site, const Triple& triple) {
  // Where an earlier fault inflated the values, their honest errors grew with them.
  const OwnSums sums = own_sums(site, triple);
  const bool inflated = sums.reference > 0 && sums.replay > threshold::clearly * sums.reference;
  const auto scale = static_cast<float>(inflated ? std::sqrt(sums.reference / sums.replay) : 1);
  Tensor result = triple.padded_reference.clone();
  const auto reference = triple.reference.values<float>();
  const auto values = result.mutable_values<float>();
  const auto replay = triple.replay.values<float>();
  const auto target = triple.target.values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_erased_mask(reference[i], replay[i], target[i])) values[i] = target[i];
    if (!is_judged(site, reference[i], replay[i]) || !std::isfinite(target[i])) continue;
    const float r = site.kept.clamp(values[i]);
    values[i] = r + scale * inherent_error(site.held, r, site.kept.clamp(replay[i]), site.kept.clamp(target[i]));
  }
  return result;
}

}  // namespace layerscope::diagnosis
