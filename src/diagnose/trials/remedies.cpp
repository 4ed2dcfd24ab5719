#include "diagnose/trials/remedies.h"

#include <cmath>

#include "base/parallel.h"
#include "base/text.h"
#include "diagnose/words/words.h"
#include "model/edits.h"
#include "quantize/encodings.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

constexpr double sixteen_bits = 65536;

ValueRange with_zero(ValueRange range) { return {std::min(range.min, 0.0), std::max(range.max, 0.0)}; }

ValueRange as_range(Interval interval) { return with_zero({interval.low, interval.high}); }

// `range` is the one to have then.
Remedy more_bits(const Workup& workup, ValueRange range, const char* with = "") {
  const Site* site = &workup.specimen.site;
  const double levels = workup.rounding.levels();
  if (levels >= sixteen_bits) return {.words = "keep it in float", .mended = {site}};
  return {fmt::format("give it {} bits{}", levels < 256 ? 8 : 16, with),
          {{site, workup.rounding.step, range, levels < 256 ? 256 : sixteen_bits}}};
}

Remedy new_range(const Workup& workup, ValueRange range, std::string words) {
  return {std::move(words), {{&workup.specimen.site, workup.rounding.step, range, workup.rounding.levels()}}};
}

Remedy separate_slices(const Workup& workup, const DeadSlice& slice) {
  const Specimen& specimen = workup.specimen;
  Remedy remedy{.words = specimen.subject.regions().is_exposed(specimen.site.name)
                             ? "make the Concat's inputs separate outputs, each with its own scale"
                             : "keep the Concat in float, and give each of its inputs its own scale",
                .settings = {{&specimen.site, workup.rounding.step}},
                .slice = slice};
  for (const std::string& input : specimen.site.node->inputs) {
    const Site* site = specimen.subject.find(input);
    if (site == nullptr || !site->figures->reference_range) continue;
    const Rounding rounding = rounding_of(*site, specimen.observations);
    remedy.settings.push_back(
        {site, rounding.step, with_zero(*site->figures->reference_range), workup.rounding.levels()});
  }
  return remedy;
}

std::optional<NewWeight> rounded_by_channel(const Subject& subject, const WeightPair& pair) {
  const Node& node = node_named(subject.regions().graph(), pair.node);
  const std::optional<int64_t> axis = scale_axis(node, pair.slot, pair.expected.shape());
  if (!axis || !pair.encoding || !pair.encoding->is_affine() || pair.relation == Relation::retrained)
    return std::nullopt;
  const Encoding encoding = weight_encoding(pair.expected, axis, {});
  // There is nothing to try for a weight that is held so already.
  const bool is_so = pair.relation == Relation::rounded && pair.encoding->dtype == encoding.dtype &&
                     pair.encoding->scale == encoding.scale;
  return is_so ? std::nullopt : std::optional(NewWeight{&pair, encoding});
}

// `model` is the region with the new weights.
Remedy reweighted(const Workup& workup, std::string words, const Graph& model) {
  const Specimen& specimen = workup.specimen;
  Remedy remedy{.words = std::move(words), .reweighted = &specimen.site};
  remedy.set_change(specimen, workup.rounding.apply(specimen, workup.weighted),
                    workup.rounding.apply(specimen, specimen.run(model)));
  return remedy;
}

Remedy with_other_weights(const Workup& workup, std::string words,
                          const std::function<std::optional<NewWeight>(const WeightCheck&)>& replace) {
  std::vector<WeightCheck> weights = workup.weights;
  std::vector<NewWeight> changed;
  for (WeightCheck& weight : weights) {
    if (const std::optional<NewWeight> other = replace(weight)) weight.honest = changed.emplace_back(*other).values();
  }
  if (changed.empty()) return {};
  Remedy remedy = reweighted(workup, std::move(words), with_honest_weights(workup.specimen, weights));
  remedy.weights = std::move(changed);
  return remedy;
}

std::vector<Remedy> remedies_for_weights(const Workup& workup, const Finding& finding) {
  const char* wide = "give this layer 16-bit weights";
  const char* by_channel = "quantize this weight again with 8 bits and a scale for each output channel";
  const Specimen& specimen = workup.specimen;
  if (workup.guess) {
    std::vector<Remedy> remedies{reweighted(workup, wide, specimen.model)};
    if (workup.guess->per_channel && workup.guess->bits == 8) return remedies;
    return {reweighted(workup, by_channel, with_rounded_weights(specimen, specimen.model, 8, true, true)), remedies[0]};
  }
  const auto restored = [](bool biases) {
    return [=](const WeightCheck& weight) {
      return weight.is_bias == biases ? std::optional(NewWeight{weight.pair}) : std::nullopt;
    };
  };
  if (finding.pattern == pattern::retrained) return {};
  if (finding.pattern == pattern::bias)
    return {with_other_weights(workup, "restore this layer's bias", restored(true))};
  std::vector<Remedy> remedies{
      with_other_weights(workup, by_channel,
                         [&](const WeightCheck& weight) { return rounded_by_channel(specimen.subject, *weight.pair); }),
      with_other_weights(workup, wide, restored(false))};
  std::erase_if(remedies, [](const Remedy& remedy) { return remedy.weights.empty(); });
  return remedies;
}

}  // namespace

std::vector<Remedy> remedies_for(const Workup& workup, const Finding& finding) {
  const Site* site = &workup.specimen.site;
  if (finding.cause == cause::weights) return remedies_for_weights(workup, finding);
  if (finding.slice) return {separate_slices(workup, find_dead_slice(workup.specimen, workup.rounding.step).value())};
  const std::optional<ValueRange>& range = finding.suggested_range;
  if (finding.pattern == pattern::calibration)
    return {new_range(workup, range.value(), "calibrate again on inputs like these")};
  if (finding.pattern == pattern::mask && range) {
    const double enough = std::floor(range.value().min - reference_range(workup.specimen).min + 0.5);
    return {new_range(workup, *range, fmt::format("use a smaller mask: {} is enough before a Softmax", number(enough))),
            {.words = "keep this tensor in float", .mended = {site}}};
  }
  const bool is_honest = finding.cause == cause::clipping || finding.cause == cause::resolution;
  if (finding.cause == cause::input || finding.cause == cause::unknown) return {};
  if (!is_honest || finding.proof || workup.rounding.step == 0 || !finding.advice.empty()) return {{.mended = {site}}};
  if (!range) return {more_bits(workup, as_range(workup.rounding.held))};
  const std::string words = fmt::format("recalibrate this tensor to about {}{}", range_text(range->min, range->max),
                                        finding.pattern == pattern::outliers ? ", which clips its few outliers" : "");
  if (finding.cause == cause::resolution)
    return {new_range(workup, *range, words), more_bits(workup, as_range(workup.rounding.held))};
  return {new_range(workup, *range, words),
          more_bits(workup, with_zero(reference_range(workup.specimen)), " and its whole range")};
}

SpreadRemedies remedies_for_spread(const Subject& subject, const std::vector<const Site*>& sites,
                                   std::span<const Observation> samples) {
  std::vector<const Observation*> seen;
  for (const Observation& sample : samples) seen.push_back(&sample);
  Remedy ranges;
  Remedy wide;
  std::vector<Rounding> roundings(sites.size());
  parallel_for(sites.size(), [&](size_t i) { roundings[i] = rounding_of(*sites[i], seen); });
  for (size_t i = 0; i < sites.size(); ++i) {
    const Site* site = sites[i];
    const Rounding& rounding = roundings[i];
    const std::optional<ValueRange>& all = site->figures->reference_range;
    if (rounding.step == 0 || !all || site->figures->masked > 0 ||
        (rounding.declared ? !rounding.declared->is_per_tensor() : subject.shows_graph()))
      continue;
    const ValueRange real =
        with_zero({site->kept.clamp(static_cast<float>(all->min)), site->kept.clamp(static_cast<float>(all->max))});
    const double margin = threshold::cut_off * (rounding.held.high - rounding.held.low);
    if (real.max > rounding.held.high + margin || real.min < rounding.held.low - margin)
      ranges.settings.push_back({site, rounding.step, real, rounding.levels()});
    if (rounding.levels() < sixteen_bits)
      wide.settings.push_back({site, rounding.step, as_range(rounding.held), sixteen_bits});
  }
  Remedy biases;
  Remedy by_channel;
  Remedy wide_weights;
  bool has_narrow = false;
  for (const WeightPair& pair : *subject.stage().weights) {
    if (pair.relation == Relation::moved) biases.weights.push_back({&pair});
    if (pair.slot != 1 || !pair.encoding || !pair.encoding->is_affine() || pair.relation == Relation::retrained)
      continue;
    has_narrow = has_narrow || bit_width(pair.encoding->dtype) < 8;
    if (pair.encoding->is_per_tensor() || bit_width(pair.encoding->dtype) < 8) {
      if (const std::optional<NewWeight> other = rounded_by_channel(subject, pair))
        by_channel.weights.push_back(*other);
    }
    if (wide.settings.empty()) wide_weights.weights.push_back({&pair});
  }
  ranges.words = fmt::format("recalibrate the {} that clip, by their minimum and maximum",
                             count_of(ranges.settings.size(), "tensor"));
  biases.words = "turn bias correction off";
  by_channel.words = fmt::format("give the weights {}a scale for each output channel", has_narrow ? "8 bits and " : "");
  wide.words = "give all activations 16 bits";
  wide_weights.words = "give all weights 16 bits";
  SpreadRemedies remedies{.others = {biases, by_channel, wide, wide_weights}};
  std::erase_if(remedies.others,
                [](const Remedy& remedy) { return remedy.settings.empty() && remedy.weights.empty(); });
  if (ranges.settings.size() > 1) remedies.new_ranges = ranges;
  return remedies;
}

}  // namespace layerscope::diagnosis
