#include "engine/task_steps.h"

#include <algorithm>

#include "base/text.h"
#include "tasks/infer/infer.h"

namespace layerscope {
namespace {

TensorMap inputs_and_outputs(const Graph& model, const TensorMap& tensors) {
  TensorMap ends;
  for (const auto* values : {&model.inputs, &model.outputs}) {
    for (const ValueInfo& value : *values)
      ends[value.name] = tensors.contains(value.name) ? tensors.at(value.name) : Tensor();
  }
  return ends;
}

// Usually, the labels count from 1.
void note_impossible_labels(const Labels& labels, const TensorRow& row, Notes& notes) {
  const Shape sizes = without_ones(row.shape.value_or(Shape()));
  if (sizes.empty()) return;
  const auto count =
      std::ranges::count_if(labels.samples, [&](const Truth& truth) { return truth.label >= sizes.back(); });
  if (count == 0) return;
  notes.gap("'{}' has the classes 0 to {}, so {} beyond them counted as wrong. Do they count from 1?", row.name,
            sizes.back() - 1, count_of(static_cast<size_t>(count), "label"));
}

// Only for an output that holds classes, or may.
void add_class_figures(const Job& job, const Totals& totals, Result& result) {
  const auto share = [](int64_t part, int64_t whole) {
    return whole > 0 ? Figure(static_cast<double>(part) / static_cast<double>(whole)) : std::nullopt;
  };
  bool labels_used = false;
  for (TensorRow& row : result.outputs) {
    const auto task = std::ranges::find_if(result.tasks, [&](const TaskResult& one) {
      return one.kind != TaskKind::custom && std::ranges::count(one.outputs, row.name) > 0;
    });
    const bool is_open = task == result.tasks.end();
    if (!totals.classes.contains(row.name) || (!is_open && task->kind != TaskKind::classify)) continue;
    const ClassCounts& counts = totals.classes.at(row.name);
    row.top1_agreement = share(counts.agreed, counts.rows);
    // Shards of earlier versions have no tasks.
    const bool takes_labels = result.tasks.empty() || (!is_open && task->labelled);
    if (counts.labelled == 0 || !takes_labels || std::exchange(labels_used, true)) continue;
    row.reference_top1 = share(counts.reference_right, counts.labelled);
    row.target_top1 = share(counts.target_right, counts.labelled);
    note_impossible_labels(job.tasks.labels, row, result.notes);
  }
}

void note_missing_figures(const TaskResult& task, int64_t samples, Notes& notes) {
  if (task.kind == TaskKind::ignore) return;
  if (task.samples < samples) {
    notes.gap("The target gave no value of {} in {} of {}, which {} leaves out.", list_some(task.outputs),
              samples - task.samples, count_of(samples, "sample"), task.metric);
  } else if (task.kind == TaskKind::detect && !task.drop && !task.labelled) {
    notes.gap(
        "The float model finds no box with a score above {} in these samples, so there is no mAP. Check the "
        "preprocessing.",
        confident_score);
  }
}

}  // namespace

TaskPlan plan_tasks(const Job& job, const Session& reference, const std::vector<TensorMap>& probed,
                    size_t sample_count) {
  const Graph& model = *job.reference;
  TaskEvidence evidence{model, job.state, job.tasks};
  for (const TensorMap& tensors : probed) evidence.samples.push_back(inputs_and_outputs(model, tensors));
  while (evidence.samples.size() < sample_count && needs_more_samples(evidence))
    evidence.samples.push_back(
        inputs_and_outputs(model, reference.run(job.samples->load(evidence.samples.size()).inputs)));
  TaskPlan plan;
  plan.tasks = infer_tasks(evidence, plan.notes);
  TensorMap inputs;
  for (const ValueInfo& input : model.inputs) inputs[input.name] = evidence.first(input.name);
  plan.padding = find_padding(model, inputs, [&](const TensorMap& trial) { return reference.run(trial); });
  return plan;
}

void add_task_results(const Job& job, const Scorer& scorer, const Totals& totals, Result& result) {
  result.tasks = scorer.results(totals.tasks);
  for (const TaskResult& task : result.tasks) note_missing_figures(task, result.samples, result.notes);
  add_class_figures(job, totals, result);
  for (TensorRow& row : result.outputs) {
    if (totals.padded_samples == 0 || !totals.unpadded.outputs.contains(row.name)) continue;
    const OutputSums& sums = totals.unpadded.outputs.at(row.name);
    if (!sums.lost) row.unpadded_sqnr_db = share_to_db(sums.share());
  }
  if (totals.padded_samples > 0) {
    result.notes.fact(
        "'{}' marks padding in {}. The task, the verdict, own error and impact leave it out; the tensors' other "
        "figures, and the gates on them, take it in.",
        scorer.padding().mask, count_of(totals.padded_samples, "sample"));
  }
}

void drop_sample_data(Result& result) {
  for (TensorRow& row : result.inputs) row.scatter.reset();
}

}  // namespace layerscope
