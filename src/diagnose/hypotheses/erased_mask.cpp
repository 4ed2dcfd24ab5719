#include "diagnose/hypotheses/erased_mask.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "diagnose/words/words.h"

namespace layerscope::diagnosis {

std::optional<Finding> find_erased_mask(const Workup& workup) {
  size_t erased = 0;
  float highest_erased = -INFINITY;
  float lowest_kept = INFINITY;
  for (const Triple& triple : workup.specimen.triples) {
    const auto reference = triple.reference.values<float>();
    const auto replay = triple.replay.values<float>();
    const auto target = triple.target.values<float>();
    for (size_t i = 0; i < target.size(); ++i) {
      if (std::isfinite(replay[i])) lowest_kept = std::min(lowest_kept, replay[i]);
      if (!is_erased_mask(reference[i], replay[i], target[i])) continue;
      ++erased;
      highest_erased = std::max(highest_erased, target[i]);
    }
  }
  if (erased == 0 || !std::isfinite(lowest_kept) || highest_erased < lowest_kept - threshold::mask_depth)
    return std::nullopt;
  Finding finding = workup.specimen.finding(cause::clipping, pattern::mask);
  finding.evidence = fmt::format(
      "A mask is lost here: {} values of the samples examined should be -Inf, but the target holds up to {}, while the "
      "other values begin at {}.",
      erased, number(highest_erased), number(lowest_kept));
  finding.advice = fmt::format(
      "Integers cannot hold -Inf. Write the mask as a finite value that takes these entries to about {} and calibrate "
      "again, or keep this layer and its reader in float.",
      number(std::floor(lowest_kept - threshold::mask_depth)));
  return finding;
}

}  // namespace layerscope::diagnosis
