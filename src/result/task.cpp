#include "result/task.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include "base/units.h"

namespace layerscope {

std::vector<const TaskResult*> judged_tasks(const std::vector<TaskResult>& tasks) {
  const bool has_custom = std::ranges::count(tasks, TaskKind::custom, &TaskResult::kind) > 0;
  std::vector<const TaskResult*> judged;
  for (const TaskResult& task : tasks) {
    if (task.kind != TaskKind::ignore && !(has_custom && task.inferred)) judged.push_back(&task);
  }
  return judged;
}

const TaskResult* worst_task(const std::vector<TaskResult>& tasks) {
  const std::vector<const TaskResult*> judged = judged_tasks(tasks);
  const auto worst = std::ranges::max_element(judged, {}, &TaskResult::drop);
  return worst != judged.end() && (*worst)->drop ? *worst : nullptr;
}

bool is_ignored(const std::vector<TaskResult>& tasks, const std::string& output) {
  return std::ranges::any_of(tasks, [&](const TaskResult& task) {
    return task.kind == TaskKind::ignore && std::ranges::count(task.outputs, output) > 0;
  });
}

std::string metric_text(const TaskResult& task, double value) {
  if (task.kind == TaskKind::custom) return fmt::format("{:.4g}", value);
  return fixed(value, task.kind == TaskKind::embed ? 2 : 1);
}

std::string drop_text(const TaskResult& task, double drop) {
  const bool in_decibels = task.kind == TaskKind::signal && task.labelled;
  return metric_text(task, drop) + (task.kind == TaskKind::custom ? "" : (in_decibels ? " dB" : " points"));
}

std::string drop_name(const TaskResult& task) {
  return task.kind == TaskKind::signal && !task.labelled ? "agreement" : task.metric;
}

std::string describe_task(const TaskResult& task) {
  const auto text = [&](double value) { return metric_text(task, value); };
  const auto interval = [&](double base, double sign) {
    if (!task.interval || task.interval->min == task.interval->max) return std::string();
    const auto [low, high] = std::minmax({base + sign * task.interval->min, base + sign * task.interval->max});
    return fmt::format("95% interval {} to {}", text(low), text(high));
  };
  const auto bracketed = [](const std::string& inside) { return inside.empty() ? "" : " (" + inside + ")"; };
  if (task.kind == TaskKind::signal && !task.labelled) {
    if (task.drop) return fmt::format("{}% of the decisions flip{}", text(*task.drop), bracketed(interval(0, 1)));
    if (task.target)
      return fmt::format("SI-SNR against the float model is {} dB{}", text(*task.target), bracketed(interval(0, 1)));
  }
  if (!task.drop) return fmt::format("{} has no figure", task.metric);
  if (!task.labelled && task.kind != TaskKind::custom) {
    return fmt::format("{} against the float model is {} of 100{}", task.metric, text(*task.target),
                       bracketed(interval(*task.reference, -1)));
  }
  const double sign = *task.drop < 0 ? -1 : 1;
  const std::string range = interval(0, sign);
  if (text(*task.reference) == text(*task.target)) {
    return fmt::format("{} stays at {}{}", task.metric, text(*task.target),
                       bracketed(range.empty() ? "" : "the loss has a " + interval(0, 1)));
  }
  return fmt::format("{} {} from {} to {} (by {}{})", task.metric, sign > 0 ? "falls" : "rises", text(*task.reference),
                     text(*task.target), drop_text(task, std::abs(*task.drop)), range.empty() ? "" : "; " + range);
}

}  // namespace layerscope
