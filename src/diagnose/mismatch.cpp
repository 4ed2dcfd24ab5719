#include "diagnose/mismatch.h"

#include "base/text.h"
#include "diagnose/target_steps.h"
#include "diagnose/words.h"

namespace layerscope::diagnosis {
namespace {

// Tries the region with one operand of an elementwise node replaced by another tensor that the target held earlier.
std::optional<Match> match_wrong_operand(const Specimen& specimen) {
  constexpr size_t most_tries = 8;
  const Observation& first = *specimen.observations[0];
  std::optional<Match> best;
  size_t tries = 0;
  for (size_t n = 0; n < specimen.model.nodes.size(); ++n) {
    const Node& node = specimen.model.nodes[n];
    for (size_t slot = 0; slot < node.inputs.size() && is_one_of(node, {"Add", "Sub", "Mul"}); ++slot) {
      const auto operand = specimen.feeds[0].find(node.inputs[slot]);
      if (operand == specimen.feeds[0].end() || operand->second.dtype() != DType::f32) continue;
      for (const Site* other = &specimen.site; other-- != specimen.subject.sites().data() && tries < most_tries;) {
        const Tensor* value = first.target_view(other->name);
        if (other->name == operand->first || value == nullptr || value->shape() != operand->second.shape()) continue;
        ++tries;
        Graph variant = specimen.model;
        variant.nodes[n].inputs[slot] = NameMaker(variant).fresh("other");
        variant.inputs.push_back({.name = variant.nodes[n].inputs[slot], .dtype = DType::f32});
        failure_of([&] {
          const Series result = specimen.run(variant, [&](size_t sample, TensorMap& feeds) {
            feeds[variant.inputs.back().name] = specimen.observations[sample]->target.at(other->name);
          });
          const double residual = distance(clamped(result, extent(specimen.target)), specimen.target);
          if (best && best->residual <= residual) return;
          best = Match{.pattern = pattern::wrong_operand,
                       .words = fmt::format("what comes out if the {} reads '{}' in place of '{}'", node.op,
                                            other->name, operand->first),
                       .residual = residual};
        });
      }
    }
  }
  return best;
}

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

// A step that the conversion added just before this site is the first place to look.
std::string extra_steps_remark(const Specimen& specimen) {
  constexpr size_t most_named = 3;
  const Subject& subject = specimen.subject;
  if (!subject.info().graph) return {};
  std::vector<std::string> extra;
  for (const TargetStep& step : target_steps(specimen)) {
    if (!step.is_constant && std::ranges::count(subject.stage().alignment->unpaired_targets, step.tensor) > 0)
      extra.push_back(step.tensor);
  }
  if (extra.empty()) return {};
  return fmt::format(" On the way, the target computes {}, which the reference lacks.", list_some(extra, most_named));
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

}  // namespace

std::optional<Finding> find_wrong_encoding(const Specimen& specimen, const Rounding& rounding, const Series& weighted) {
  const Pair& pair = *specimen.site.pair;
  if (pair.encoding && pair.read_back && pair.encoding->is_per_tensor() && pair.read_back->is_per_tensor()) {
    const Encoding& made = *pair.encoding;
    const Encoding& read = *pair.read_back;
    const double gain = read.scale[0] / made.scale[0];
    const bool scaled = std::abs(gain - 1) * rounding.levels() > 1;  // By more than a step at the range's end.
    if (scaled || made.zero_point_at(0) != read.zero_point_at(0)) {
      Finding finding = specimen.finding(cause::mismatch, scaled ? pattern::gain : pattern::offset);
      finding.gain = gain;
      finding.offset = static_cast<double>(made.zero_point_at(0) - read.zero_point_at(0)) * read.scale[0];
      finding.evidence = fmt::format(
          "Its codes are made with scale {} and zero point {}, but read with scale {} and zero point {}: a gain of {} "
          "and an offset of {}.",
          number(made.scale[0]), made.zero_point_at(0), number(read.scale[0]), read.zero_point_at(0), number(gain),
          number(*finding.offset));
      finding.advice =
          "Give its QuantizeLinear and DequantizeLinear the same scale and zero point. More bits will not help.";
      return finding;
    }
  }
  if (!rounding.declared || !rounding.declared->is_per_tensor() || !rounding.seen_step) return std::nullopt;
  // Values that were coarse already, as after a MaxPool of coarse values, prove nothing.
  // A Clip's bounds need not lie on the grid, so they are left out.
  const Interval kept = specimen.site.kept;
  const std::optional<double> due = estimate_step(
      mapped(rounding.apply(specimen, weighted), [&](float v) { return v == kept.low || v == kept.high ? 0 : v; }));
  const double seen = *rounding.seen_step;
  const Interval range = extent(specimen.target);
  if (!due || seen < 1.9 * std::max(*due, rounding.step) || range.high - range.low < 4 * seen) return std::nullopt;
  if (distance(clamped(weighted, rounding.held), specimen.target) >
      square(seen) * static_cast<double>(value_count(weighted))) {
    return std::nullopt;  // Something larger is wrong.
  }
  Finding finding = specimen.finding(cause::mismatch, pattern::wrong_step);
  finding.evidence =
      fmt::format("Its scale is declared as {}, but its values lie {} apart: it was rounded with {} times that scale.",
                  number(rounding.step), number(seen), number(seen / rounding.step));
  finding.advice = "Find out why the target ignores this tensor's encoding. " + vendor_advice(specimen.site.name);
  return finding;
}

std::optional<Match> find_match(const Specimen& specimen, const Series& weighted, double allowed, bool beyond_doubt) {
  const Series& found = specimen.target;
  const Interval seen = extent(found);
  const Interval due = extent(weighted);
  if (seen.low == seen.high && (due.low < due.high || seen.low == 0 || due.low == 0)) {
    return Match{.pattern = pattern::constant,
                 .words = fmt::format("all {}, where values in {} are due", seen.low == 0 ? "zeros" : number(seen.low),
                                      range_text(due.low, due.high))};
  }
  const auto fits = [&](const std::optional<Match>& match) { return match && match->residual <= allowed; };
  // A line passes through any two points, and close to any few.
  constexpr size_t many_values = 32;
  if (value_count(found) > (beyond_doubt ? 3 : many_values)) {
    Match line = match_gain(weighted, found);
    // The line ignores what a Relu hid, so with a gain of 1 it fits a missing Relu too.
    if (auto relu = match_missing_relu(weighted, found); fits(relu) && relu->residual <= 2 * line.residual) return relu;
    if (fits(line)) return line;
  }
  if (auto shift = match_shift(weighted, found); fits(shift)) return shift;
  std::vector<int64_t> axes{1};
  if (found[0].shape().size() > 2) axes.push_back(std::ssize(found[0].shape()) - 1);
  for (const int64_t axis : axes) {
    if (auto gains = match_channel_gains(weighted, found, axis); fits(gains))
      return beyond_doubt ? gains : std::nullopt;
    if (auto order = match_channel_order(weighted, found, axis); fits(order)) return order;
  }
  if (auto operand = match_wrong_operand(specimen); fits(operand)) return operand;
  return std::nullopt;
}

Finding explain_mismatch(const Specimen& specimen, const Rounding& rounding, const std::optional<Match>& match,
                         double own, double predicted) {
  Finding finding = specimen.finding(cause::mismatch, match ? match->pattern : nullptr);
  const double signal = energy(specimen.replay);
  if (match) {
    finding.gain = match->gain;
    finding.offset = match->offset;
    finding.channel = match->channel;
    finding.evidence =
        fmt::format("Its values are {}.{} ", match->words, match->gain ? gain_remark(specimen, rounding, *match) : "");
  }
  if (signal > 0) {
    const bool quantized = predicted > 1e-12 * signal;
    finding.evidence += fmt::format("On the target's own inputs to {}, it is at {}, {}.", ops_text(specimen.span),
                                    decibels(own / signal),
                                    quantized ? "where quantization would leave about " + decibels(predicted / signal)
                                              : "and nothing here is rounded");
  } else {
    finding.evidence +=
        fmt::format("On the target's own inputs to {}, it should be all zeros.", ops_text(specimen.span));
  }
  if (!match) {
    LineFit fit;
    for_each_pair(specimen.replay, specimen.target, [&](double x, double y) { fit.add(x, y); });
    finding.evidence +=
        fmt::format(" The correlation is {}, and no gain, offset, channel order or shift of its values fits.",
                    fixed(fit.correlation(), 2));
  }
  finding.evidence += extra_steps_remark(specimen);
  finding.advice = advice_for(match ? match->pattern : "") + vendor_advice(specimen.site.name);
  return finding;
}

}  // namespace layerscope::diagnosis
