#include "diagnose/measure/rounding.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

// Dumps of a quantized graph are held to that graph's encodings.
std::optional<Encoding> inherited_encoding(const Specimen& specimen) {
  if (specimen.subject.shows_graph()) return std::nullopt;
  for (const Subject* stage = specimen.subject.before(); stage != nullptr; stage = stage->before()) {
    const Site* site = stage->find(specimen.site.name);
    if (site != nullptr && site->pair->encoding && site->pair->encoding->is_affine()) {
      return site->pair->read_back ? site->pair->read_back : site->pair->encoding;
    }
  }
  return std::nullopt;
}

// One tensor's bfloat16 values may lie on an even grid, and 8-bit codes with a scale of 2^n are bfloat16 values. All of
// a sample's tensors tell the two apart.
bool computes_in_bfloat16(const Observation& seen) {
  bool off_grid = false;
  for (const auto& [name, value] : seen.target) {
    if (value.dtype() != DType::f32 || seen.fed.contains(name)) continue;
    if (!fits_type({value}, DType::bf16)) return false;
    const Interval range = extent({value});
    off_grid = off_grid || range.high - range.low > 256 * estimate_step({value}).value_or(0);
  }
  return off_grid;
}

bool is_inside(const Interval& inner, const Encoding& encoding, double step) {
  const auto [low, high] = encoding.range();
  return inner.low > low - step && inner.high < high + step;
}

}  // namespace

double Rounding::levels() const {
  if (declared) return std::exp2(bit_width(declared->dtype));
  return (held.high - held.low) / step < 256.5 ? 256 : 65536;
}

Series Rounding::apply(const Specimen& specimen, const Series& values) const {
  if (!declared) {
    return mapped(values, [&](float v) { return step > 0 ? std::nearbyint(held.clamp(v) / step) * step : v; });
  }
  Series rounded;
  for (size_t i = 0; i < values.size(); ++i) rounded.push_back(specimen.judged(round_trip(values[i], *declared), i));
  return rounded;
}

Rounding rounding_of(const Specimen& specimen) {
  return rounding_of(specimen.site, specimen.observations, inherited_encoding(specimen));
}

Rounding rounding_of(const Site& site, const std::vector<const Observation*>& samples,
                     const std::optional<Encoding>& inherited) {
  Series raw;
  for (const Observation* seen : samples) {
    if (const Tensor* value = seen->target_view(site.name)) raw.push_back(convert(*value, DType::f32));
  }
  Rounding rounding{.declared = site.pair->encoding, .seen_step = estimate_step(raw), .held = site.held};
  const Interval seen = extent(raw);
  if (!rounding.declared && seen.low == seen.high) rounding.seen_step.reset();  // A constant shows no grid.

  if (!rounding.declared && !raw.empty() && fits_type(raw, DType::bf16) && computes_in_bfloat16(*samples[0]))
    rounding.declared = Encoding{.dtype = DType::bf16};
  if (!rounding.declared && inherited && inherited->is_per_tensor() && rounding.seen_step &&
      is_inside(seen, *inherited, *rounding.seen_step)) {
    rounding.declared = inherited;
    rounding.held = {static_cast<float>(inherited->range().first), static_cast<float>(inherited->range().second)};
  }
  if (rounding.declared && rounding.declared->is_affine()) {
    rounding.step = std::ranges::max(rounding.declared->scale);
    return rounding;
  }
  if (!rounding.declared && rounding.seen_step) {
    rounding.step = *rounding.seen_step;
    rounding.held = site.pair->rounded
                        ? seen
                        : Interval{std::min(rounding.held.low, seen.low), std::max(rounding.held.high, seen.high)};
    return rounding;
  }
  if (!rounding.declared && seen.low < seen.high && fits_type(raw, DType::f16))
    rounding.declared = Encoding{.dtype = DType::f16};
  const DType dtype = rounding.declared ? rounding.declared->dtype : DType::f32;
  rounding.relative_step = std::exp2(dtype == DType::f16 ? -10 : (dtype == DType::bf16 ? -7 : -23));
  rounding.held = {};
  return rounding;
}

ErrorSplit split_error(const Specimen& specimen, const Rounding& rounding, const Series& weighted) {
  // Among a handful of levels that were only estimated, a code off by one proves nothing to be rounding.
  const bool few_levels =
      rounding.is_estimated() && rounding.held.high - rounding.held.low < threshold::few_levels * rounding.step;
  const double slack = few_levels ? rounding.step / 2 : rounding.step;
  const Series predicted = rounding.apply(specimen, weighted);
  ErrorSplit split;
  for (size_t sample = 0; sample < weighted.size(); ++sample) {
    const auto r = specimen.reference[sample].values<float>();
    const auto p = specimen.replay[sample].values<float>();
    const auto w = weighted[sample].values<float>();
    const auto q = predicted[sample].values<float>();
    const auto t = specimen.target[sample].values<float>();
    for (size_t i = 0; i < r.size(); ++i) {
      const double inside = rounding.held.clamp(w[i]);
      const double rest = std::abs(static_cast<double>(t[i]) - q[i]);
      const double lost = q[i] - inside;
      split.own += square(static_cast<double>(t[i]) - p[i]);
      split.weights += square(inside - rounding.held.clamp(p[i]));
      split.clipping += square(inherent_clipping(rounding.held, r[i], p[i]));
      // With a scale for each channel, a value can be clipped inside the widest range.
      (rounding.step > 0 && std::abs(lost) > rounding.step ? split.clipping : split.rounding) += square(lost);
      split.rest += square(rest);
      if (rest > threshold::just_over * (slack + rounding.relative_step * std::abs(q[i]))) split.excess += square(rest);
    }
  }
  return split;
}

}  // namespace layerscope::diagnosis
