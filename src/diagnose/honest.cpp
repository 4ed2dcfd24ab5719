#include "diagnose/honest.h"

#include "diagnose/words.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

std::string more_bits(const Rounding& rounding) {
  if (rounding.levels() < 256) return "give it 8 bits";
  return rounding.levels() < 65536 ? "give it 16 bits" : "keep it in float";
}

// The range with the least squared error: all the values, unless leaving out the farthest halves that error.
ValueRange best_range(const Specimen& specimen, double levels) {
  ValueRange full = reference_range(specimen);
  full = {std::min(full.min, 0.0), std::max(full.max, 0.0)};
  const Interval seen = extent(specimen.reference);
  if (seen.high - seen.low < 0.8 * (full.max - full.min)) return full;  // These samples do not show the tails.
  const auto error_of = [&](double share) {
    const Interval range{static_cast<float>(share * full.min), static_cast<float>(share * full.max)};
    const double noise = square((range.high - range.low) / (levels - 1)) / 12;
    double error = 0;
    for_each_value(specimen.reference,
                   [&](float v) { error += square(v - range.clamp(v)) + std::min(noise, square(v)); });
    return error;
  };
  double best = 1;
  double least = error_of(1) / 2;
  for (const double share : {0.7, 0.5, 0.35, 0.25}) {
    const double error = error_of(share);
    if (error > 2 * least) break;
    if (error < least) std::tie(least, best) = std::pair(error, share);
  }
  return {best * full.min, best * full.max};
}

// How many channels span less than two steps, as a sentence; empty if that is few.
std::string starved_channels(const Specimen& specimen, double step) {
  const Shape& shape = specimen.reference[0].shape();
  if (shape.size() < 3) return {};
  const int64_t axis = shape.size() == 3 ? 2 : 1;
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
  const auto starved = std::ranges::count_if(largest, [&](float most) { return most > 0 && most < 2 * step; });
  if (4 * starved < std::ssize(largest)) return {};
  const auto widest = std::ranges::max_element(largest);
  return fmt::format(" {} of {} channels along axis {} stay under two steps, while channel {} reaches {}.", starved,
                     largest.size(), axis, widest - largest.begin(), number(*widest));
}

std::string step_text(const Rounding& rounding) {
  return number(rounding.step) + (rounding.is_estimated() ? " (estimated from the values)" : "");
}

Finding explain_slice(const Specimen& specimen, const Rounding& rounding, const DeadSlice& slice) {
  Finding finding = specimen.finding(cause::resolution, pattern::slice);
  const ValueRange whole = reference_range(specimen);
  finding.slice = slice.input;
  finding.evidence = fmt::format(
      "The slice from '{}' (entries {} to {} of axis {}) lies in {} but shares a step of {} with values in {}. It is "
      "left "
      "at {}, and {} of its values become 0.",
      slice.input, slice.first, slice.first + slice.count - 1, slice.axis,
      range_text(slice.range.low, slice.range.high), step_text(rounding), range_text(whole.min, whole.max),
      decibels(slice.error_share), percent(slice.zeroed_share));
  finding.advice =
      specimen.subject.regions().is_exposed(specimen.site.name)
          ? "Make the Concat's inputs separate outputs, each with its own scale, or bring them to a like range."
          : fmt::format("Bring the Concat's inputs to a like range, or {}.", more_bits(rounding));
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
  finding.advice =
      fmt::format("Use a smaller mask: {} is enough before a Softmax. Or keep this tensor in float.", number(enough));
  return finding;
}

}  // namespace

ValueRange reference_range(const Specimen& specimen) {
  const Interval seen = extent(specimen.reference);
  const ValueRange all = specimen.site.figures->reference_range.value_or(ValueRange{seen.low, seen.high});
  const auto kept = [&](double end) { return specimen.site.kept.clamp(static_cast<float>(end)); };
  return {all.min > specimen.site.mask_below ? kept(all.min) : seen.low, kept(all.max)};
}

std::optional<DeadSlice> find_dead_slice(const Specimen& specimen) {
  const Node* concat = specimen.site.node;
  if (concat == nullptr || concat->op != "Concat" || specimen.triples.empty()) return std::nullopt;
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
  // Under 20 dB, and 15 dB worse than the whole tensor.
  const double whole = distance(specimen.replay, specimen.target) / energy(specimen.replay);
  return worst && worst->error_share > std::max(0.01, 30 * whole) ? worst : std::nullopt;
}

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
                                 percent(outside), range_text(rounding.held.low, rounding.held.high),
                                 rounding.declared ? "" : " (estimated from the values)", number(farthest));
  finding.advice = fmt::format("Recalibrate this tensor to about {}. If the step is then too coarse, {}.",
                               range_text(range.min, range.max), more_bits(rounding));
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
  if (const std::optional<DeadSlice> slice = find_dead_slice(specimen))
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
  const bool wide = range.max - range.min < rounding.step * rounding.levels() / 2.5;  // A sign bit wastes only half.
  const bool outliers = range.max - range.min < 0.9 * (real.max - real.min);
  if (wide || outliers) {
    finding.pattern = wide ? pattern::wide_range : pattern::outliers;
    finding.suggested_range = range;
    finding.advice = fmt::format("Recalibrate this tensor to about {}{}, or {}.", range_text(range.min, range.max),
                                 wide ? "" : ", which clips its few outliers", more_bits(rounding));
  } else {
    finding.advice = fmt::format("Its range already fits, so {}.", more_bits(rounding));
  }
  return finding;
}

Finding explain_weights(const Specimen& specimen, const ErrorSplit& split, const std::vector<WeightCheck>& weights,
                        const std::optional<WeightGuess>& guess) {
  Finding finding = specimen.finding(cause::weights);
  const std::string effect =
      fmt::format("{} of this layer's error, which leaves it at {}",
                  percent(split.weights / (split.weights + split.rounding + split.clipping + split.rest)),
                  decibels(split.own / std::max(energy(specimen.replay), split.own)));
  bool per_channel = guess && guess->per_channel;
  bool narrow = guess && guess->bits < 7;
  if (guess) {
    finding.weight = guess->weight;
    finding.evidence =
        fmt::format("Rounding the weight '{}' to {} bits with a scale for {} reproduces {}.", guess->weight,
                    guess->bits, per_channel ? "each channel" : "the whole tensor", effect);
  } else {
    const WeightCheck& worst = *std::ranges::max_element(weights, {}, &WeightCheck::error_share);
    const std::optional<Encoding>& encoding = worst.pair->encoding;
    std::string form;
    if (encoding && encoding->is_affine() && !worst.is_bias) {
      Interval codes{0, 0};
      failure_of([&] { codes = extent({convert(quantize(worst.pair->actual, *encoding), DType::f32)}); });
      per_channel = !encoding->is_per_tensor();
      narrow = codes.high - codes.low < 63;
      form = fmt::format(" on {:.0f} levels of {}, with a scale for {}", codes.high - codes.low + 1,
                         to_string(encoding->dtype),
                         per_channel ? (encoding->block_size > 0 ? "each block" : "each channel") : "the whole tensor");
    }
    finding.weight = worst.name();
    finding.evidence = fmt::format("The {} '{}' is rounded to {}{}. That makes {}.", worst.is_bias ? "bias" : "weight",
                                   worst.name(), decibels(worst.error_share), form, effect);
  }
  if (narrow) {
    finding.advice = "Quantize this weight again with the full 8 bits and a scale for each channel.";
  } else {
    finding.advice = per_channel
                         ? "Try bias correction or adaptive rounding, or give this layer 16-bit weights."
                         : "Give this weight a scale for each output channel, or equalise the channels across layers.";
  }
  return finding;
}

}  // namespace layerscope::diagnosis
