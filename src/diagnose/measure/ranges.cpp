#include "diagnose/measure/ranges.h"

#include <algorithm>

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

std::optional<DeadSlice> find_dead_slice(const Specimen& specimen) {
  const Node* concat = specimen.site.node;
  if (!is(concat, trait::joins) || specimen.triples.empty()) return std::nullopt;
  const int64_t rank = std::ssize(specimen.replay[0].shape());
  const int64_t axis = (concat->get<int64_t>("axis", 0) + rank) % rank;
  std::vector<int64_t> starts(specimen.replay.size());
  std::optional<DeadSlice> worst;
  for (const std::string& input : concat->inputs) {
    DeadSlice slice{.input = input, .axis = axis, .first = starts[0], .range = {Interval().high, Interval().low}};
    double signal = 0, error = 0, alive = 0, zeroed = 0;
    for (size_t sample = 0; sample < starts.size(); ++sample) {
      const TensorMap& known = specimen.observations[sample]->reference;
      const Tensor* part = known.contains(input) ? &known.at(input) : specimen.model.find_constant(input);
      if (part == nullptr || std::ssize(part->shape()) != rank) return std::nullopt;
      const int64_t count = part->shape()[axis];
      if (sample == 0) slice.count = count;
      const auto [outer, size, inner] = split_at(specimen.replay[sample].shape(), axis);
      const auto p = specimen.replay[sample].values<float>();
      const auto t = specimen.target[sample].values<float>();
      for (int64_t row = 0; row < outer; ++row) {
        const int64_t begin = (row * size + starts[sample]) * inner;
        for (int64_t i = begin; i < begin + count * inner; ++i) {
          signal += square(p[i]);
          error += square(t[i] - specimen.site.held.clamp(p[i]));
          alive += p[i] != 0 ? 1 : 0;
          zeroed += p[i] != 0 && t[i] == 0 ? 1 : 0;
          slice.range = {std::min(slice.range.low, p[i]), std::max(slice.range.high, p[i])};
        }
      }
      starts[sample] += count;
    }
    if (signal == 0) continue;
    slice.error_share = error / signal;
    slice.zeroed_share = zeroed / alive;
    if (!worst || slice.error_share > worst->error_share) worst = slice;
  }

  const double whole = distance(specimen.replay, specimen.target) / energy(specimen.replay);
  return worst && worst->error_share > std::max(threshold::gross, threshold::dead_slice * whole) ? worst : std::nullopt;
}

}  // namespace layerscope::diagnosis
