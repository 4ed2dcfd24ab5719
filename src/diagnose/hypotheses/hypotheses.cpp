#include "diagnose/hypotheses/hypotheses.h"

#include "diagnose/hypotheses/application.h"
#include "diagnose/hypotheses/arithmetic.h"
#include "diagnose/hypotheses/computation.h"
#include "diagnose/hypotheses/erased_mask.h"
#include "diagnose/hypotheses/inputs.h"
#include "diagnose/hypotheses/mismatch.h"
#include "diagnose/hypotheses/overflow.h"
#include "diagnose/hypotheses/smoothing.h"
#include "diagnose/trials/remedies.h"
#include "diagnose/words/quantization.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

// From what is certain to what is only likely. Edits without a free number come before fits.
const std::vector<Hypothesis> hypotheses = {
    find_erased_mask,       find_bias_overflow,    find_wrong_encoding, find_wrong_signedness,
    find_wraparound,        find_float16_overflow, find_smoothed_input, find_partial_batch,
    find_swapped_outputs,   find_sample_order,     find_rounding_mode,  find_misread_codes,
    find_other_computation, find_pattern,          find_other_number,   find_table,
    find_mismatch,
};

// With no fault found, the largest part of the error names the cause.
Finding blame_largest_part(const Workup& workup) {
  const ErrorSplit& split = workup.split;
  // Codes that went the other way are rounding too.
  const double others = split.weights + split.clipping + split.rounding + split.excess;
  const double rounding = split.rounding + std::max(0.0, std::min(split.rest - split.excess, split.own - others));
  const double largest = std::max({rounding, split.weights, split.clipping});
  const bool is_narrow_float = workup.rounding.step == 0 && workup.rounding.declared;
  const bool in_sight = is_narrow_float && !workup.specimen.subject.shows_graph() &&
                        split.excess <= threshold::one_bit * workup.trial.error;
  if (split.excess > largest && !in_sight) return explain_unseen(workup);
  if (split.weights == largest && largest > 0)
    return explain_weights(workup.specimen, split, workup.weights, workup.guess);
  if (auto finding = find_wrong_calibration(workup.specimen, workup.rounding)) return *finding;
  // Values beside a mask that are lost in one step would be lost without the range's end too.
  const ValueRange real = reference_range(workup.specimen);
  const bool is_erased = workup.specimen.site.figures->masked > 0 && workup.rounding.step > real.max - real.min;
  const bool clips = split.clipping == largest && largest > 0 && !is_erased &&
                     (split.clipping > threshold::gross * energy(workup.specimen.replay) ||
                      !find_dead_slice(workup.specimen, workup.rounding.step));
  return clips ? explain_clipping(workup.specimen, workup.rounding)
               : explain_resolution(workup.specimen, workup.rounding, split);
}

}  // namespace

Explanation explain(const Specimen& specimen) {
  std::optional<Explanation> found;
  const std::optional<std::string> failure = failure_of([&] {
    const Workup workup(specimen);
    for (const Hypothesis& hypothesis : hypotheses) {
      if (!found) found = hypothesis(workup);
    }
    if (!found) found = blame_largest_part(workup);
    if (found->remedies.empty()) found->remedies = remedies_for(workup, found->finding);
  });
  if (!failure) return *found;
  Finding finding = specimen.finding(cause::unknown);
  finding.evidence =
      fmt::format("On the target's own inputs it is at {}. Looking for the cause failed: {}",
                  decibels(distance(specimen.replay, specimen.target) / energy(specimen.replay)), *failure);
  finding.advice = "Run this layer in float to see whether the error goes.";
  return finding;
}

}  // namespace layerscope::diagnosis
