#include "report/task_summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace layerscope {
namespace {

constexpr size_t most_tasks_listed = 3;
constexpr size_t most_parts_named = 3;

std::string task_heading(const TaskResult& task, const ShortNames& names) {
  const std::string heading = task.kind == TaskKind::custom
                                  ? fmt::format("Task: your own metric, {}.", task.metric)
                                  : fmt::format("Task{}: {}, with {} read as {}.", task.inferred ? " (inferred)" : "",
                                                task.kind, list_some(task.outputs), task.reading);
  return wrapped("", names.within(heading), 2);
}

std::string details_of(const TaskResult& task) {
  const auto has = [&](const char* name) { return task.details.contains(name); };
  const auto at = [&](const char* name) { return task.details.at(name); };
  std::vector<std::string> parts;
  if (has("changed") && at("changed") > 0) parts.push_back(fmt::format("Answers that changed: {}.", at("changed")));
  if (has("target_top5") && task.labelled)
    parts.push_back(
        fmt::format("Top-5: {:.1f} in float, {:.1f} in the target.", at("reference_top5"), at("target_top5")));
  if (has("boxes") && at("boxes") + at("gained") > 0) {
    parts.push_back(fmt::format(
        "Confident boxes: {} in float; {} lost, {} gained, {} moved{}.", at("boxes"), at("lost"), at("gained"),
        at("moved"), has("moved_pixels") ? fmt::format(" (by {:.1f} pixels on average)", at("moved_pixels")) : ""));
  }
  if (has("kl_divergence"))
    parts.push_back(
        fmt::format("The KL divergence is {:.3g} nats, over {} tokens.", at("kl_divergence"), at("tokens")));
  if (has("flipped")) parts.push_back(fmt::format("{} of {} decisions flip.", at("flipped"), at("decisions")));
  return join(parts, " ");
}

std::string worst_classes(const TaskResult& task) {
  std::vector<const ClassResult*> hurt;
  for (const ClassResult& row : task.classes) {
    if (row.reference && row.target && *row.reference - *row.target >= 0.5) hurt.push_back(&row);
  }
  std::ranges::stable_sort(hurt, {}, [](const ClassResult* row) { return *row->target - *row->reference; });
  std::vector<std::string> parts;
  for (const ClassResult* row : std::span(hurt).first(std::min(hurt.size(), most_parts_named)))
    parts.push_back(fmt::format("'{}' ({:.1f} to {:.1f})", row->name, *row->reference, *row->target));
  return parts.empty() ? "" : "Classes that lose most: " + join(parts, ", ") + ".";
}

std::string most_changed(const TaskResult& task) {
  if (task.changed.empty() || task.samples < 2) return "";
  return fmt::format("Changed most: {} ({}).", task.changed.front().name, task.changed.front().description);
}

}  // namespace

std::string format_task_readings(const Result& result, const ShortNames& names) {
  const TaskResult* task = worst_task(result.tasks);
  return task != nullptr && result.repair && result.repair->max_drop ? "\n" + task_heading(*task, names) : "";
}

std::string format_tasks(const Result& result, const ShortNames& names) {
  std::string text;
  size_t listed = 0;
  for (const TaskResult& task : result.tasks) {
    if (task.kind == TaskKind::ignore) {
      text += wrapped("",
                      names.within(fmt::format("Ignored{}: {}.", task.inferred ? " as " + task.reading : "",
                                               list_some(task.outputs, 2))),
                      2);
      continue;
    }
    if (++listed > most_tasks_listed) continue;
    text += task_heading(task, names);
    const std::string figures = describe_task(task);
    const bool is_in_verdict =
        result.diagnosis && to_lower(result.diagnosis->verdict).find(to_lower(figures)) != std::string::npos;
    for (const std::string& line :
         {is_in_verdict ? "" : figures + ".", details_of(task), worst_classes(task), most_changed(task)}) {
      if (!line.empty()) text += wrapped("  ", line);
    }
  }
  if (listed > most_tasks_listed)
    text += fmt::format("{} in the report.\n", count_of(listed - most_tasks_listed, "more task"));
  if (listed == 0 && result.samples > 0 && !result.outputs.empty() &&
      std::ranges::any_of(result.outputs, [&](const TensorRow& row) { return !is_ignored(result.tasks, row.name); }))
    text += "Task: left open, as the outputs do not show it. --task sets it.\n";
  return text.empty() ? text : "\n" + text;
}

}  // namespace layerscope
