#include "diagnose/measure/ranges.h"

#include <algorithm>
#include <cmath>
#include "tensor/convert.h"

namespace layerscope::diagnosis {

ValueRange reference_range(const Specimen& specimen) {
  const Interval seen = extent(specimen.reference);
  const ValueRange all = specimen.site.figures->reference_range.value_or(ValueRange{seen.low, seen.high});
  const auto kept = [&](double end) { return specimen.site.kept.clamp(static_cast<float>(end)); };
  return {all.min > specimen.site.mask_below ? kept(all.min) : seen.low, kept(all.max)};
}

ValueRange best_range(const Specimen& specimen, double levels) {
  ValueRange full = reference_range(specimen);
  full = {std::min(full.min, 0.0), std::max(full.max, 0.0)};
  const Interval seen = extent(specimen.reference);
  if (seen.high - seen.low < threshold::tails_seen * (full.max - full.min))
    return full;  // These samples do not show the tails.
  const auto error_of = [&](double share) {
    const Interval range{static_cast<float>(share * full.min), static_cast<float>(share * full.max)};
    const double noise = square((range.high - range.low) / (levels - 1)) / 12;
    double error = 0;
    for_each_value(specimen.reference,
                   [&](float v) { error += square(v - range.clamp(v)) + std::min(noise, square(v)); });
    return error;
  };
  double best = 1;
  double least = error_of(1) / threshold::clearly;
  for (const double share : {0.7, 0.5, 0.35, 0.25}) {
    const double error = error_of(share);
    if (error > threshold::clearly * least) break;
    if (error < least) std::tie(least, best) = std::pair(error, share);
  }
  return {best * full.min, best * full.max};
}

Tensor DeadSlice::of(const Tensor& whole) const {
  const auto [outer, size, inner] = split_at(whole.shape(), axis);
  const Tensor real = convert(whole, DType::f32);
  std::vector<float> part;
  for (int64_t row = 0; row < outer && first + count <= size; ++row) {
    const auto values = real.values<float>().subspan((row * size + first) * inner, count * inner);
    part.insert(part.end(), values.begin(), values.end());
  }
  return Tensor::from({std::ssize(part)}, part);
}

std::optional<DeadSlice> find_dead_slice(const Specimen& specimen, double step) {
  const Node* concat = specimen.site.node;
  if (!is(concat, trait::joins) || specimen.triples.empty()) return std::nullopt;
  const int64_t rank = std::ssize(specimen.replay[0].shape());
  const int64_t axis = (concat->get<int64_t>("axis", 0) + rank) % rank;
  std::vector<int64_t> starts(specimen.replay.size());
  std::optional<DeadSlice> worst;
  for (const std::string& input : concat->inputs) {
    std::optional<DeadSlice> slice;
    Series reference, replay, target;
    for (size_t sample = 0; sample < starts.size(); ++sample) {
      const TensorMap& known = specimen.observations[sample]->reference;
      const Tensor* part = known.contains(input) ? &known.at(input) : specimen.model.find_constant(input);
      if (part == nullptr || std::ssize(part->shape()) != rank) return std::nullopt;
      const DeadSlice here{.input = input, .axis = axis, .first = starts[sample], .count = part->shape()[axis]};
      if (!slice) slice = here;
      reference.push_back(here.of(specimen.reference[sample]));
      replay.push_back(here.of(specimen.replay[sample]));
      target.push_back(here.of(specimen.target[sample]));
      starts[sample] += here.count;
    }
    const double signal = energy(reference);
    if (signal == 0 || energy(replay) + step == 0) continue;
    // Many tools give a Concat's inputs the scale of its result. Then the step does its harm just before the Concat.
    const double by_step =
        step > 0 ? distance(reference, mapped(reference, [&](float v) { return std::nearbyint(v / step) * step; })) : 0;
    slice->error_share = std::max(distance(clamped(replay, specimen.site.held), target),
                                  std::min(by_step, distance(reference, target))) /
                         signal;
    slice->range = extent(reference);
    if (!worst || slice->error_share > worst->error_share) worst = slice;
  }
  const double count = static_cast<double>(value_count(specimen.target));
  const double whole = std::max(distance(specimen.replay, specimen.target),
                                std::min(count * square(step) / 12, distance(specimen.reference, specimen.target))) /
                       energy(specimen.replay);
  return worst && worst->error_share > std::max(threshold::gross, threshold::dead_slice * whole) ? worst : std::nullopt;
}

}  // namespace layerscope::diagnosis
