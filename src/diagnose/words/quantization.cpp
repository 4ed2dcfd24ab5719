#include "diagnose/words/quantization.h"

#include "diagnose/measure/ranges.h"
#include "diagnose/words/words.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

// How many channels span less than two steps, as a sentence; empty if that is few.
std::string starved_channels(const Specimen& specimen, double step) {
  const Shape& shape = specimen.reference[0].shape();
  if (shape.size() < 3) return {};
  const int64_t axis = specimen.site.channel_axis;
  std::vector<float> largest(shape[axis]);
  for (const Tensor& tensor : specimen.reference) {
    if (tensor.shape().size() != shape.size() || tensor.shape()[axis] != shape[axis]) return {};
    const auto [outer, size, inner] = split_at(tensor.shape(), axis);
    const auto values = tensor.values<float>();
    for (int64_t row = 0; row < outer * size; ++row) {
      for (const float v : values.subspan(row * inner, inner))
        largest[row % size] = std::max(largest[row % size], std::abs(v));
    }
  }
  const auto starved =
      std::ranges::count_if(largest, [&](float most) { return most > 0 && most < threshold::starved_channel * step; });
  if (starved < threshold::many_starved * std::ssize(largest)) return {};
  const auto widest = std::ranges::max_element(largest);
  return fmt::format(" {} of {} channels along axis {} stay under two steps, while channel {} reaches {}.", starved,
                     largest.size(), axis, widest - largest.begin(), number(*widest));
}

std::string step_text(const Rounding& rounding) {
  return number(rounding.step) + (rounding.is_estimated() ? " (estimated from the values)" : "");
}

double zero_share(const Series& whole, const DeadSlice& slice) {
  Series part;
  for (const Tensor& tensor : whole) part.push_back(slice.of(tensor));
  double zeros = 0;
  for_each_value(part, [&](float v) { zeros += v == 0 ? 1 : 0; });
  return zeros / static_cast<double>(value_count(part));
}

// Empty unless the rounding makes many zeros.
std::string zeros_text(const Specimen& specimen, const DeadSlice& slice) {
  constexpr double many = 0.05;
  const double before = zero_share(specimen.reference, slice);
  const double after = zero_share(specimen.target, slice);
  if (after - before < many) return {};
  return fmt::format(", and {} of its values are 0, against {} in float", share_text(after),
                     before > 0 ? share_text(before) : "none");
}

Finding explain_slice(const Specimen& specimen, const Rounding& rounding, const DeadSlice& slice) {
  Finding finding = specimen.finding(cause::resolution, pattern::slice);
  const ValueRange whole = reference_range(specimen);
  finding.slice = slice.input;
  finding.evidence = fmt::format(
      "The slice from '{}' (entries {} to {} of axis {}) lies in {} but shares a step of {} with values in {}. It is "
      "left at {}{}.",
      slice.input, slice.first, slice.first + slice.count - 1, slice.axis,
      range_text(slice.range.low, slice.range.high), step_text(rounding), range_text(whole.min, whole.max),
      decibels(slice.error_share), zeros_text(specimen, slice));
  return finding;
}

Finding explain_mask(const Specimen& specimen, const Rounding& rounding, const ErrorSplit& split) {
  Finding finding = specimen.finding(cause::resolution, pattern::mask);
  const ValueRange real = reference_range(specimen);
  float mask = 0;
  for (const Triple& triple : specimen.triples) mask = std::min(mask, extent({triple.reference}).low);
  // exp(-20) is 2e-9, which no Softmax of 16 bits can tell from 0.
  const double enough = std::floor(real.min - real.max - 20);
  finding.suggested_range = ValueRange{enough + real.min, std::max(real.max, 0.0)};
  finding.evidence = fmt::format(
      "A mask of {} takes the range, so the step is {}. The unmasked values lie in {} and are left at {}.",
      number(mask), step_text(rounding), range_text(real.min, real.max), decibels(split.own / energy(specimen.replay)));
  return finding;
}

}  // namespace

Finding explain_clipping(const Specimen& specimen, const Rounding& rounding) {
  Finding finding = specimen.finding(cause::clipping);
  double outside = 0;
  for_each_value(specimen.reference,
                 [&](float v) { outside += std::abs(rounding.held.clamp(v) - v) > rounding.step / 2 ? 1 : 0; });
  outside /= static_cast<double>(value_count(specimen.reference));
  // The figure over all samples also counts what the activation after it would drop anyway.
  const bool activated = std::isfinite(specimen.site.kept.low) || std::isfinite(specimen.site.kept.high);
  if (!activated) outside = specimen.site.figures->clipped_share.value_or(outside);
  const ValueRange real = reference_range(specimen);
  const double farthest = real.max - rounding.held.high >= rounding.held.low - real.min ? real.max : real.min;
  const ValueRange range = best_range(specimen, rounding.levels());
  finding.suggested_range = range;
  finding.evidence = fmt::format("{} of its values exceed the range {}{}; the float model reaches {}.",
                                 share_text(outside), range_text(rounding.held.low, rounding.held.high),
                                 rounding.declared ? "" : " (estimated from the values)", number(farthest));
  return finding;
}

Finding explain_resolution(const Specimen& specimen, const Rounding& rounding, const ErrorSplit& split) {
  const std::string left = decibels(split.own / std::max(energy(specimen.replay), split.own));
  Finding finding = specimen.finding(cause::resolution);
  if (rounding.step == 0) {
    finding.evidence = fmt::format("Rounding to {} leaves it at {}.",
                                   to_string(rounding.declared ? rounding.declared->dtype : DType::f32), left);
    finding.advice = "Keep this tensor in a wider float type.";
    return finding;
  }
  if (const std::optional<DeadSlice> slice = find_dead_slice(specimen, rounding.step))
    return explain_slice(specimen, rounding, *slice);
  if (specimen.site.figures->masked > 0) return explain_mask(specimen, rounding, split);

  const ValueRange real = reference_range(specimen);
  const ValueRange range = best_range(specimen, rounding.levels());
  const double used = std::min(std::floor((real.max - real.min) / rounding.step) + 1, rounding.levels());
  finding.evidence = fmt::format(
      "Its values lie in {} and use {:.0f} of {:.0f} levels; a step of {} leaves it at {}, an error of {} steps RMS.{}",
      range_text(real.min, real.max), used, rounding.levels(), step_text(rounding), left,
      number(std::sqrt(split.own / static_cast<double>(value_count(specimen.target))) / rounding.step),
      starved_channels(specimen, rounding.step));
  const bool wide = range.max - range.min < rounding.step * rounding.levels() * threshold::wide_range;
  const bool outliers = range.max - range.min < threshold::outliers * (real.max - real.min);
  if (wide || outliers) {
    finding.pattern = wide ? pattern::wide_range : pattern::outliers;
    finding.suggested_range = range;
  }
  return finding;
}

Finding explain_weights(const Specimen& specimen, const ErrorSplit& split, const std::vector<WeightCheck>& weights,
                        const std::optional<WeightGuess>& guess) {
  Finding finding = specimen.finding(cause::weights);
  const std::string effect =
      fmt::format("{} of this layer's error, which leaves it at {}",
                  share_text(split.weights / (split.weights + split.rounding + split.clipping + split.rest)),
                  decibels(split.own / std::max(energy(specimen.replay), split.own)));
  if (guess) {
    finding.weight = guess->weight;
    finding.evidence =
        fmt::format("Rounding the weight '{}' to {} bits with a scale for {} reproduces {}.", guess->weight,
                    guess->bits, guess->per_channel ? "each channel" : "the whole tensor", effect);
    if (!weights.empty())
      finding.evidence += " The stage before holds it more finely, so this one has rounded it again.";
  } else {
    const WeightCheck& worst = most_harmful_weight(specimen, weights);
    const std::optional<Encoding>& encoding = worst.pair->encoding;
    std::string form;
    if (encoding && encoding->is_affine() && !worst.is_bias) {
      Interval codes{0, 0};
      failure_of([&] {
        const Tensor stored = quantize(worst.pair->actual(), *encoding);
        codes = extent({convert(stored, DType::f32)});
      });
      const bool per_channel = !encoding->is_per_tensor();
      form = fmt::format(" on {:.0f} levels of {}, with a scale for {}", codes.high - codes.low + 1,
                         to_string(encoding->dtype),
                         per_channel ? (encoding->block_size > 0 ? "each block" : "each channel") : "the whole tensor");
    }
    finding.weight = worst.name();
    finding.evidence = fmt::format("The {} '{}' is rounded to {}{}. That makes {}.", worst.is_bias ? "bias" : "weight",
                                   worst.name(), decibels(worst.error_share), form, effect);
    if (worst.is_bias) finding.pattern = pattern::bias;
    if (worst.pair->relation == Relation::moved) {
      finding.evidence =
          fmt::format("The bias '{}' was moved, as bias correction does, and is now at {}. That makes {}.",
                      worst.name(), decibels(worst.error_share), effect);
    } else if (worst.pair->relation == Relation::retrained) {
      finding.pattern = pattern::retrained;
      finding.evidence = fmt::format("'{}' was trained further, and is at {} against the reference's. That makes {}.",
                                     worst.name(), decibels(worst.error_share), effect);
      finding.advice = "To judge the quantization alone, take the retrained float model as the reference.";
    }
  }
  return finding;
}

Finding explain_unseen(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const Trial& trial = workup.trial;
  const double signal = std::max(energy(specimen.replay), workup.split.own);
  const bool plausible = workup.split.excess <= threshold::one_bit * trial.error;
  const bool inner = plausible && !workup.unseen.weights && !trial.worst_tensor.empty();
  Finding finding = specimen.finding(inner ? cause::resolution : cause::unknown);
  finding.evidence = fmt::format("On the target's own inputs to {}, it is at {}.", ops_text(specimen.span),
                                 decibels(workup.split.own / signal));
  if (trial.error > 0) {
    finding.evidence += fmt::format(" 8 bits for the values that the target does not show would leave about {}.",
                                    decibels(trial.error / signal));
  }
  if (inner) {
    constexpr size_t most_nodes_of_a_layer = 10;
    finding.advice =
        specimen.span.nodes.size() > most_nodes_of_a_layer
            ? fmt::format("Dump more tensors to narrow it down. In that trial, '{}' lost the most.", trial.worst_tensor)
            : fmt::format("Keep this layer in float, or give '{}' 16 bits.", trial.worst_tensor);
  } else {
    finding.evidence += plausible ? " So this may be honest rounding, but its place cannot be told."
                                  : " No gain, offset, channel order or shift explains the difference, nor does any "
                                    "other attribute, operator or border that was tried.";
    finding.advice =
        "Run this layer in 16 bits or float: if the error goes, it was quantization. Dumps of more tensors, or the "
        "quantized model as an earlier stage, would settle it too.";
  }
  return finding;
}

}  // namespace layerscope::diagnosis
