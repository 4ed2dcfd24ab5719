#include "diagnose/hypotheses/smoothing.h"

#include <algorithm>
#include <cmath>

#include "diagnose/words/words.h"
#include "model/edits.h"

namespace layerscope::diagnosis {

std::optional<Explanation> find_smoothed_input(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const auto weight =
      std::ranges::find_if(workup.weights, [](const WeightCheck& one) { return one.pair->input_encoding.has_value(); });
  if (weight == workup.weights.end() ||
      workup.split.rest < workup.split.weights + workup.split.rounding + workup.split.clipping)
    return std::nullopt;
  const std::string input = node_named(workup.model, weight->pair->node).input(0);
  if (!specimen.feeds[0].contains(input)) return std::nullopt;
  const Encoding& encoding = *weight->pair->input_encoding;
  const auto result_with = [&](const Encoding& rounding) {
    return workup.rounding.apply(specimen, specimen.run(workup.model, [&](size_t, TensorMap& feeds) {
      feeds[input] = round_trip(feeds[input], rounding);
    }));
  };
  const Series as_it_is = result_with(encoding);
  if (threshold::explains * distance(as_it_is, specimen.target) > workup.split.rest) return std::nullopt;

  // How many times wider the range would have to be.
  double reach = 0;
  double outside = 0;
  double count = 0;
  for (const TensorMap& feeds : specimen.feeds) {
    const auto [outer, size, inner] = split_at(feeds.at(input).shape(), encoding.axis);
    const auto values = feeds.at(input).values<float>();
    for (size_t i = 0; i < values.size(); ++i, ++count) {
      const auto [low, high] = encoding.range(i / inner % size);
      const double share = values[i] / (values[i] < 0 ? low : high);
      reach = std::isfinite(share) ? std::max(reach, share) : reach;
      outside += share > threshold::just_over ? 1 : 0;
    }
  }
  const auto remedy = [&](std::string words, const Series& result) {
    Remedy made{.words = std::move(words), .reweighted = &specimen.site};
    made.set_change(specimen, as_it_is, result);
    return made;
  };
  Encoding wider = encoding;
  for (double& scale : wider.scale) scale *= reach;
  const Series unrounded = workup.rounding.apply(specimen, workup.weighted);
  const Series unclipped = result_with(wider);
  const bool clips = reach > 1 && threshold::clearly * distance(unclipped, unrounded) < distance(as_it_is, unrounded);
  Explanation explanation = specimen.finding(clips ? cause::clipping : cause::resolution);
  explanation.finding.evidence =
      fmt::format("Its input '{}' is smoothed and then rounded{}. That leaves the layer at {}.", input,
                  clips ? fmt::format(", and {} of the values exceed that range, by up to {} times",
                                      share_text(outside / count), number(reach))
                        : "",
                  decibels(workup.split.own / energy(specimen.replay)));
  if (clips)
    explanation.remedies.push_back(
        remedy(fmt::format("recalibrate the smoothed input to {} times its range", number(reach)), unclipped));
  explanation.remedies.push_back(remedy("keep this layer's input in float", unrounded));
  return explanation;
}

}  // namespace layerscope::diagnosis
