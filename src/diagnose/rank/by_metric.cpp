#include "diagnose/rank/by_metric.h"

#include <algorithm>

namespace layerscope::diagnosis {
namespace {

std::optional<double> part_of_tensor(const Weighing& weighing, const std::optional<std::string>& tensor) {
  const auto suspect =
      std::ranges::find(weighing.suspects, tensor, [](const Suspect& one) { return std::optional(one.site->name); });
  if (suspect == weighing.suspects.end() || !suspect->impact || !(weighing.total > 0)) return std::nullopt;
  return weighing.task_total ? suspect->task_part : std::min(suspect->estimate / *weighing.total, 1.0);
}

}  // namespace

void weigh_by_metric(const Weighing& weighing, Ranking& ranking) {
  // A slice's finding already tells of the rounding of the tensor that it comes from.
  NameSet slices;
  for (const RankedFinding& ranked : ranking.findings) slices.insert(ranked.finding.slice.value_or(""));
  std::erase_if(ranking.findings, [&](const RankedFinding& ranked) {
    const Finding& finding = ranked.finding;
    return weighing.task_total && finding.cause == cause::resolution && finding.tensor &&
           slices.contains(*finding.tensor);
  });
  double listed = 0;
  for (RankedFinding& ranked : ranking.findings) {
    // The error of a whole output says nothing about a slice of it, unless the task weighs its parts.
    if (ranked.finding.slice && !weighing.task_total) continue;
    ranked.metric_part = part_of_tensor(weighing, ranked.finding.tensor);
    // A slice is rounded where it is made, or where it is joined.
    if (ranked.metric_part) *ranked.metric_part += part_of_tensor(weighing, ranked.finding.slice).value_or(0);
    listed += ranked.metric_part.value_or(0);
  }
  // Errors that each would spoil the outputs alone cannot cost more than all together.
  for (RankedFinding& ranked : ranking.findings) {
    if (ranked.metric_part) *ranked.metric_part /= std::max(listed, 1.0);
  }
}

void rank_by_metric(const std::vector<TaskResult>& tasks, const std::string& stage,
                    std::vector<RankedFinding>& findings) {
  const TaskResult* task = worst_task(tasks);
  // The stand-in knows nothing of the user's own metric.
  if (task == nullptr || task->kind == TaskKind::custom || !task->interval || task->interval->min <= 0) return;
  std::vector<RankedFinding*> places;
  std::vector<RankedFinding> weighed;
  for (RankedFinding& ranked : findings) {
    if (!ranked.metric_part || ranked.finding.stage != stage) continue;
    ranked.finding.metric_cost = *ranked.metric_part * *task->drop;
    if (ranked.finding.cause == cause::input) continue;
    places.push_back(&ranked);
    weighed.push_back(ranked);
  }
  std::ranges::stable_sort(weighed, std::greater(), &RankedFinding::metric_part);
  for (size_t i = 0; i < places.size(); ++i) *places[i] = std::move(weighed[i]);
}

}  // namespace layerscope::diagnosis
