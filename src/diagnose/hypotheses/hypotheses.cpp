#include "diagnose/hypotheses/hypotheses.h"

#include <array>

#include "diagnose/hypotheses/inputs.h"
#include "diagnose/hypotheses/mismatch.h"
#include "diagnose/hypotheses/overflow.h"
#include "diagnose/words/quantization.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

// From what is certain to what is only likely.
constexpr std::array<Hypothesis, 5> hypotheses = {
    find_bias_overflow, find_wrong_encoding, find_wraparound, find_float16_overflow, find_mismatch,
};

// With no fault found, the largest part of the error names the cause.
Finding blame_largest_part(const Workup& workup) {
  const ErrorSplit& split = workup.split;
  // Codes that went the other way are rounding too.
  const double others = split.weights + split.clipping + split.rounding + split.excess;
  const double rounding = split.rounding + std::max(0.0, std::min(split.rest - split.excess, split.own - others));
  const double largest = std::max({rounding, split.weights, split.clipping});
  if (split.excess > largest) return explain_unseen(workup);
  if (split.weights == largest && largest > 0)
    return explain_weights(workup.specimen, split, workup.weights, workup.guess);
  if (auto finding = find_wrong_calibration(workup.specimen, workup.rounding)) return *finding;
  return split.clipping == largest && largest > 0 ? explain_clipping(workup.specimen, workup.rounding)
                                                  : explain_resolution(workup.specimen, workup.rounding, split);
}

}  // namespace

Finding explain(const Specimen& specimen) {
  std::optional<Finding> finding;
  const std::optional<std::string> failure = failure_of([&] {
    const Workup workup(specimen);
    for (const Hypothesis hypothesis : hypotheses) {
      if (!finding) finding = hypothesis(workup);
    }
    if (!finding) finding = blame_largest_part(workup);
  });
  if (!failure) return *finding;
  finding = specimen.finding(cause::unknown);
  finding->evidence =
      fmt::format("On the target's own inputs it is at {}. Looking for the cause failed: {}",
                  decibels(distance(specimen.replay, specimen.target) / energy(specimen.replay)), *failure);
  finding->advice = "Run this layer in float to see whether the error goes.";
  return *finding;
}

}  // namespace layerscope::diagnosis
