#include "diagnose/measure/budget.h"

#include <algorithm>
#include <cmath>

#include "diagnose/thresholds.h"
#include "model/cost.h"

namespace layerscope::diagnosis {

namespace {

int64_t output_values(const Case& evidence) {
  int64_t count = 0;
  for (const ValueInfo& output : evidence.reference->outputs) {
    const auto value = evidence.values->find(output.name);
    if (value != evidence.values->end() && value->second.shape) count += element_count(*value->second.shape);
  }
  return count;
}

bool has_gross_error(const Case& evidence) {
  const std::map<std::string, Figures>& figures = evidence.stages.back().against_reference;
  return std::ranges::any_of(evidence.reference->outputs, [&](const ValueInfo& output) {
    const Figure sqnr_db = figures.contains(output.name) ? figures.at(output.name).sqnr_db : std::nullopt;
    return evidence.scorer->judges(output.name) && sqnr_db && *sqnr_db < -10 * std::log10(threshold::gross);
  });
}

}  // namespace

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
  Budget budget{.survey_samples = 8 * scale, .close_samples = 4 * scale, .suspects = 10 * scale};
  // A costly model's tensors are large, so two samples tell an error's size, if the outputs have many values too.
  // More are taken where something is plainly wrong, and surveyed as far as they stay a small part of the run.
  constexpr double costly_work = 2 * cheap_work;
  constexpr int64_t many_output_values = 256;
  constexpr size_t samples_for_each_examined = 32;
  if (work > costly_work && output_values(evidence) >= many_output_values) {
    const size_t fewest = evidence.has_rare_errors || has_gross_error(evidence) ? 4 : 2;
    budget.survey_samples = std::clamp(evidence.samples_run / samples_for_each_examined, fewest, budget.survey_samples);
    budget.close_samples = fewest;
  }
  constexpr double most_held_bytes = 512 << 20;
  const double sample_bytes = 2 * sizeof(float) * elements + 1;
  const auto fitting = static_cast<size_t>(std::max(most_held_bytes / sample_bytes, 1.0));
  budget.close_samples = std::min(budget.close_samples, fitting);
  budget.samples_at_once = std::min(budget.samples_at_once, fitting);
  return budget;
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
