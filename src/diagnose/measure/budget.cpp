#include "diagnose/measure/budget.h"

#include <algorithm>
#include <cmath>

#include "model/cost.h"

namespace layerscope::diagnosis {

Budget budget_for(const Case& evidence) {
  const Topology topology(*evidence.reference);
  double elements = 0;
  double macs = 0;
  for (const Node& node : evidence.reference->nodes) {
    const NodeCost cost = node_cost(node, topology, *evidence.values);
    elements += static_cast<double>(cost.output_elements);
    macs += static_cast<double>(cost.macs);
  }
  // In multiply-accumulates: moving an element takes about 30, and starting a node about 100,000.
  const double work = macs + 30 * elements + 1e5 * static_cast<double>(evidence.reference->nodes.size());
  constexpr double cheap_work = 2.5e8;  // A few milliseconds. Smaller models get more of everything for that time.
  const auto scale = static_cast<size_t>(std::clamp(cheap_work / (work + 1), 1.0, 4.0));
  constexpr double most_held_bytes = 1 << 30;
  const auto fitting = static_cast<size_t>(std::max(most_held_bytes / (2 * sizeof(float) * elements + 1), 1.0));
  return {.survey_samples = 8 * scale, .close_samples = std::min(4 * scale, fitting), .suspects = 10 * scale};
}

std::vector<size_t> choose_samples(const Case& evidence, size_t count) {
  const size_t all = evidence.samples.size();
  const size_t picked = std::min(evidence.picked_samples, all);
  count = std::min(count, all);
  const size_t typical = std::min(all - picked, count - std::min(picked, (count + 1) / 2));
  std::vector<size_t> positions;
  for (size_t i = 0; i < count - typical; ++i) positions.push_back(i);
  for (size_t i = 0; i < typical; ++i) positions.push_back(picked + i * (all - picked) / typical);
  return positions;
}

}  // namespace layerscope::diagnosis
