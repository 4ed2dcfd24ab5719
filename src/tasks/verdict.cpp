#include "tasks/verdict.h"

#include <fmt/format.h>

#include <cctype>

#include "base/text.h"

namespace layerscope {

const TaskResult* harmed_task(const Result& result) {
  constexpr double notable_drop = 2;  // In points or decibels. The user's own metric has no known unit.
  const TaskResult* task = worst_task(result.tasks);
  const bool is_real = task != nullptr && task->interval && task->interval->min > 0;
  return is_real && (task->kind == TaskKind::custom || task->drop > notable_drop) ? task : nullptr;
}

std::string metric_verdict(const Result& result) {
  const std::vector<const TaskResult*> judged = judged_tasks(result.tasks);
  const TaskResult* task = worst_task(result.tasks);
  for (const TaskResult* other : judged) {
    if (task == nullptr && other->target) task = other;
  }
  if (task == nullptr) return "";
  std::string text = describe_task(*task) + ".";
  if (judged.size() > 1 && task->kind != TaskKind::custom)
    return fmt::format("For {}, {}", list_some(task->outputs, 1), text);
  if (task->kind != TaskKind::custom && task->kind != TaskKind::detect && task->kind != TaskKind::segment)
    text.front() = static_cast<char>(std::toupper(text.front()));
  return text;
}

std::optional<WorstOutput> worst_output(const Result& result) {
  std::optional<WorstOutput> worst;
  for (const TensorRow& row : result.outputs) {
    const Figure sqnr_db =
        row.unpadded_sqnr_db ? row.unpadded_sqnr_db : (row.sqnr_db ? row.sqnr_db : row.finite_sqnr_db);
    if (is_ignored(result.tasks, row.name) || !sqnr_db || (worst && worst->sqnr_db <= *sqnr_db)) continue;
    const auto is_rival = [&](const TensorRow& other) {
      return &other != &row && !is_ignored(result.tasks, other.name);
    };
    worst = {*sqnr_db,
             std::ranges::any_of(result.outputs, is_rival) ? fmt::format("The worst output, '{}', is", row.name)
             : result.outputs.size() > 1                   ? fmt::format("The output '{}' is", row.name)
                                                           : "The outputs are",
             row.unpadded_sqnr_db ? " without padding" : ""};
  }
  return worst;
}

}  // namespace layerscope
