#include "diagnose/words/mismatch.h"

#include "base/text.h"
#include "diagnose/measure/target_steps.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

std::string gain_remark(const Specimen& specimen, const Rounding& rounding, const Match& match) {
  const double gain = *match.gain;
  const Interval seen = extent(specimen.target);
  const bool whole_numbers = rounding.seen_step && std::abs(*rounding.seen_step - 1) < 1e-6;
  if (!rounding.declared && whole_numbers && seen.low >= -32768 && seen.high <= 65535 && gain > 0) {
    return fmt::format(" They are whole numbers: codes that were not dequantized, with scale {} and zero point {}.",
                       number(1 / gain), fixed(*match.offset, 0));
  }
  if (rounding.step == 0) return {};
  if (match.pattern == std::string_view(pattern::offset)) {
    return fmt::format(" That is {} steps, as from a wrong zero point.", number(*match.offset / rounding.step));
  }
  return fmt::format(" So it would be if codes made with the scale {} were read with the scale {}.",
                     number(rounding.step / gain), number(rounding.step));
}

std::string advice_for(std::string_view form) {
  if (form == pattern::gain || form == pattern::offset) {
    return "Check that this tensor's scale and zero point are the same where it is written and where it is read. ";
  }
  if (form == pattern::channel_gain) return "Check the bias, the per-channel scales and any BatchNorm folded in here. ";
  if (form == pattern::channel_order) return "Check the layout of this layer's weights and output in the conversion. ";
  if (form == pattern::missing_relu) {
    return "The Relu was dropped here, or this tensor is taken from before it. Check how the conversion fused it. ";
  }
  if (form == pattern::shift) return "Check this layer's padding, and the coordinate mode of a Resize. ";
  return "Export this layer in another form, run it on the CPU, or try another version of the converter. ";
}

std::string describe_wrong_weight(const WeightCheck& weight) {
  const WeightPair& pair = *weight.pair;
  const Series expected{pair.expected};
  const Series actual{pair.actual()};
  Match best = match_gain(expected, actual);
  for (const int64_t axis : {0, 1}) {
    const std::optional<Match> order = match_channel_order(expected, actual, axis);
    if (order && order->residual < best.residual / threshold::clearly) best = *order;
  }
  const bool explained = best.residual < distance(expected, actual) / threshold::explains;
  return fmt::format("The target's {} '{}' is no rounding of the reference's ({}){}.",
                     weight.is_bias ? "bias" : "weight", weight.name(), decibels(weight.error_share),
                     explained ? ": its values are " + best.words : "");
}

}  // namespace

// A step that the conversion added just before this site is the first place to look.
std::string extra_steps_remark(const Specimen& specimen) {
  constexpr size_t most_named = 3;
  const Subject& subject = specimen.subject;
  if (!subject.shows_graph()) return {};
  std::vector<std::string> extra;
  for (const TargetStep& step : target_steps(specimen)) {
    if (!step.is_constant && std::ranges::count(subject.stage().alignment->unpaired_targets, step.tensor) > 0)
      extra.push_back(step.tensor);
  }
  if (extra.empty()) return {};
  return fmt::format(" On the way, the target computes {}, which the reference lacks.", list_some(extra, most_named));
}

Finding explain_mismatch(const Workup& workup, const std::optional<Match>& match) {
  const Specimen& specimen = workup.specimen;
  const double predicted = workup.split.rounding + workup.split.weights + workup.trial.error;
  Finding finding = specimen.finding(cause::mismatch, match ? match->pattern : nullptr);
  const double signal = energy(specimen.replay);
  const auto wrong = std::ranges::find(workup.weights, false, &WeightCheck::faithful);
  const bool has_wrong_weight = wrong != workup.weights.end();
  if (match) {
    finding.gain = match->gain;
    finding.offset = match->offset;
    finding.channel = match->channel;
    finding.evidence = fmt::format("{} values are {}.{} ", has_wrong_weight ? "The layer's" : "Its", match->words,
                                   match->gain ? gain_remark(specimen, workup.rounding, *match) : "");
  }
  if (signal > 0) {
    const bool quantized = predicted > 1e-12 * signal;
    finding.evidence += fmt::format("On the target's own inputs to {}, it is at {}, {}.", ops_text(specimen.span),
                                    decibels(workup.split.own / signal),
                                    quantized ? "where quantization would leave about " + decibels(predicted / signal)
                                              : "and nothing here is rounded");
  } else {
    finding.evidence +=
        fmt::format("On the target's own inputs to {}, it should be all zeros.", ops_text(specimen.span));
  }
  if (!match) {
    LineFit fit;
    for_each_pair(specimen.replay, specimen.target, [&](double x, double y) { fit.add(x, y); });
    finding.evidence += fmt::format(
        " The correlation is {}, and no gain, offset, channel order or shift of its values reproduces it, nor does any "
        "other attribute, operator or border that was tried.",
        fixed(fit.correlation(), 2));
  }
  finding.evidence += extra_steps_remark(specimen);
  finding.advice = advice_for(match ? match->pattern : "") + vendor_advice(specimen.site.name);
  const auto is_dumped = [&](const std::string& input) { return specimen.subject.regions().is_cut(input); };
  if (!match && !specimen.subject.shows_graph() && std::ranges::none_of(specimen.span.inputs, is_dumped))
    finding.advice = "Check first that both sides got the same samples in the same order. " + finding.advice;
  if (has_wrong_weight) {
    finding.evidence = describe_wrong_weight(*wrong) + " " + finding.evidence;
    finding.advice = "Convert this layer again from the reference's weights; more bits will not help.";
    finding.pattern = pattern::wrong_weight;
    finding.weight = wrong->name();
  }
  return finding;
}

}  // namespace layerscope::diagnosis
