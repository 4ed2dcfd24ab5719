#include <algorithm>

#include "base/error.h"
#include "engine/plan.h"

namespace layerscope {
namespace {

constexpr size_t worst_samples_kept = 2;

void merge_each(std::vector<PairStats>& into, const std::vector<PairStats>& other) {
  if (into.size() != other.size()) fail("these totals were not made under one plan");
  for (size_t i = 0; i < into.size(); ++i) into[i].merge(other[i]);
}

}  // namespace

void Totals::merge(const Totals& other) {
  if (other.samples == 0) return;
  if (samples == 0) {
    *this = other;
    return;
  }
  if (stages.size() != other.stages.size()) fail("these totals were not made under one plan");
  samples += other.samples;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    merge_each(stages[stage].against_reference, other.stages[stage].against_reference);
    merge_each(stages[stage].against_previous, other.stages[stage].against_previous);
  }
  for (const auto& [output, counts] : other.classes) {
    ClassCounts& sum = classes[output];
    sum.rows += counts.rows;
    sum.agreed += counts.agreed;
    sum.labelled += counts.labelled;
    sum.reference_right += counts.reference_right;
    sum.target_right += counts.target_right;
  }
  worst.insert(worst.end(), other.worst.begin(), other.worst.end());
  std::ranges::sort(worst, {}, [](const BadSample& sample) { return std::pair(-sample.noise, sample.index); });
  worst.resize(std::min(worst.size(), worst_samples_kept));
}

}  // namespace layerscope
