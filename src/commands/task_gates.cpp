#include "commands/task_gates.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "tasks/verdict.h"

namespace layerscope {
namespace {

// One changed answer among few is chance, however many points it makes.
double default_tolerance(const TaskResult& task) {
  return task.kind == TaskKind::classify ? std::max(1.0, 100 / static_cast<double>(task.samples)) : 1;
}

std::string about(const TaskResult& task, const Result& result) {
  const bool is_plain = judged_tasks(result.tasks).size() == 1 || task.kind == TaskKind::custom;
  return (is_plain ? "" : list_some(task.outputs, 1) + ": ") + describe_task(task);
}

}  // namespace

std::string why_no_drop(const std::vector<TaskResult>& tasks) {
  const std::vector<const TaskResult*> judged = judged_tasks(tasks);
  if (judged.empty()) return "no output has a known task, so there is no metric; name one with --task";
  const TaskResult& task = *judged.front();
  if (task.kind == TaskKind::signal && !task.labelled)
    return fmt::format(
        "{} is a signal, which has no drop without the clean signals; give them with --labels, or use --min-sqnr",
        list_some(task.outputs));
  return fmt::format("{} has no figure for {}; the notes say why", task.metric, list_some(task.outputs));
}

Gate drop_gate(const Result& result, double max_drop) {
  const TaskResult* worst = worst_task(result.tasks);
  if (worst == nullptr) return {"max-drop", false, why_no_drop(result.tasks)};
  std::vector<std::string> failures;
  std::string success = fmt::format("{}, which is within {}", about(*worst, result), max_drop);
  for (const TaskResult* task : judged_tasks(result.tasks)) {
    if (task->drop > max_drop + metric_rounding) {
      failures.push_back(fmt::format("{}, a loss of more than {}", about(*task, result), max_drop));
    } else if (!task->drop && task->kind == TaskKind::signal && !task->labelled) {
      success += fmt::format("; the signal {} was not judged", list_some(task->outputs));
    } else if (!task->drop) {
      failures.push_back(why_no_drop({*task}));
    }
  }
  if (worst->interval && worst->interval->max > max_drop) success += "; more samples are needed to be sure of that";
  if (std::ranges::count(result.findings, cause::runtime, &Finding::cause) > 0)
    success += "; but that is the probed run, and the deployed one differs (--fail-on runtime gates on that)";
  return gate_from("max-drop", failures, success);
}

std::optional<Gate> baseline_metric_gate(const Result& result, const Result& baseline,
                                         std::optional<double> given_tolerance) {
  std::vector<std::string> failures;
  bool any = false;
  for (const TaskResult* before : judged_tasks(baseline.tasks)) {
    if (!before->target) continue;
    any = true;
    const std::string what = fmt::format("{} of {}", before->metric, list_some(before->outputs, 2));
    const double tolerance = given_tolerance.value_or(default_tolerance(*before));
    const auto now = std::ranges::find_if(result.tasks, [&](const TaskResult& task) {
      return task.metric == before->metric && task.outputs == before->outputs;
    });
    if (now == result.tasks.end() || !now->target) {
      failures.push_back(fmt::format("this run has no {}; give it the baseline's task", what));
    } else if (now->labelled != before->labelled) {
      failures.push_back(fmt::format("only {} has labels, so the {} cannot be compared",
                                     now->labelled ? "this run" : "the baseline", what));
    } else if (*now->target < *before->target - tolerance - metric_rounding) {
      failures.push_back(fmt::format("{} fell from {} to {} (tolerance {:.3g})", what,
                                     metric_text(*now, *before->target), metric_text(*now, *now->target), tolerance));
    }
  }
  if (!any) return std::nullopt;
  return gate_from("baseline metric", failures, "no metric lost more than its tolerance");
}

std::vector<std::string> parse_causes(const std::vector<std::string>& lists) {
  const std::vector<std::string> known = {cause::input,   cause::clipping,     cause::resolution,
                                          cause::weights, cause::overflow,     cause::mismatch,
                                          cause::runtime, cause::accumulation, cause::unknown};
  std::vector<std::string> causes;
  for (const std::string& list : lists) {
    for (const std::string_view word : split(list, ',')) {
      if (std::ranges::count(known, causes.emplace_back(to_lower(trim(word)))) == 0)
        fail("--fail-on: found '{}', expected some of {}", word, join(known, ", "));
    }
  }
  return causes;
}

Gate cause_gate(const Result& result, const std::vector<std::string>& causes) {
  std::vector<std::string> failures;
  if (!result.diagnosis) failures.emplace_back("there is no diagnosis to judge");
  for (const Finding& finding : result.findings) {
    if (std::ranges::count(causes, finding.cause) > 0)
      failures.push_back(finding.cause + (finding.tensor ? " at '" + *finding.tensor + "'" : ""));
  }
  return gate_from("fail-on", failures, "no finding of " + join(causes, " or "));
}

Gate with_caveat(Gate gate, const Result& result) {
  if (!gate.passed) return gate;
  std::vector<std::string> harms;
  if (const TaskResult* task = harmed_task(result)) harms.push_back(about(*task, result));
  const auto lost =
      std::ranges::find_if(result.findings, [](const Finding& finding) { return finding.slice && finding.tensor; });
  if (lost != result.findings.end())
    harms.push_back(fmt::format("the part of '{}' that comes from '{}' is destroyed", *lost->tensor, *lost->slice));
  if (!harms.empty())
    gate.detail += fmt::format("{} {}. To judge by the task's metric, use --max-drop.",
                               gate.detail.ends_with('.') ? " But" : ", but", join(harms, ", and "));
  return gate;
}

}  // namespace layerscope
