#include "diagnose/rank/books.h"

#include <algorithm>

namespace layerscope::diagnosis {
namespace {

// Halves the group for as long as one half holds a large part of the error.
void find_culprits(std::span<Suspect> group, double total, Trials& trials, size_t& runs_left) {
  if (runs_left == 0) return;
  --runs_left;
  std::vector<const Site*> sites;
  for (const Suspect& suspect : group) sites.push_back(suspect.site);
  const double saved = total - trials.error_without(sites).value_or(total);
  if (threshold::one_bit * saved < total) return;
  if (group.size() == 1) {
    group[0].estimate = std::max(group[0].estimate, saved);
    group[0].harms_with_others = group[0].estimate == saved;
    return;
  }
  find_culprits(group.first(group.size() / 2), total, trials, runs_left);
  find_culprits(group.subspan(group.size() / 2), total, trials, runs_left);
}

}  // namespace

void look_further(Weighing& weighing, Trials& trials) {
  double sum = 0;
  for (const Suspect& suspect : weighing.suspects) sum += suspect.estimate;
  const double total = weighing.total.value_or(0);
  if (total < std::max(threshold::negligible, threshold::clearly * sum) || weighing.suspects.size() < 2) return;
  const std::optional<double> simulated = trials.error_without({});
  if (!simulated || threshold::clearly * *simulated < total) return;
  size_t runs_left = threshold::most_bisection_runs;
  find_culprits(weighing.suspects, *simulated, trials, runs_left);
  std::ranges::stable_sort(weighing.suspects, std::greater(), &Suspect::harm);
}

}  // namespace layerscope::diagnosis
