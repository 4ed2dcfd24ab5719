#include "report/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "report/speed_summary.h"
#include "report/task_summary.h"
#include "report/terminal_text.h"
#include "report/text_table.h"

namespace layerscope {
namespace {

constexpr size_t most_rows = 5;
constexpr size_t most_outputs = 6;

std::string remark(const TensorRow& row) {
  if (row.status == Status::identical) return "identical";
  if (row.reason) return replace_all(to_string(row.status), "_", " ") + ": " + *row.reason;
  if (row.non_finite_mismatches > 0) return count_of(row.non_finite_mismatches, "value") + " NaN or Inf on one side";
  if (row.unpadded_sqnr_db) return decibel_cell(row.unpadded_sqnr_db) + " without padding";
  if (row.has(Flag::not_float)) return fmt::format("{} of {} differ", row.mismatches, row.elements);
  return replace_all(fmt::format("{}", fmt::join(row.flags, ", ")), "_", " ");
}

std::string heading(const Result& result) {
  std::vector<std::string> targets;
  for (const Stage& stage : result.stages) targets.push_back(stage.name);
  std::string text = join(targets, ", then ");
  if (!result.run.models.empty() && result.run.models.front().role == "reference") {
    text = Path(result.run.models.front().path).filename().string() + " against " + text;
  }
  text = wrapped("", text + ": " + (result.samples > 0 ? count_of(result.samples, "sample") : "no values to compare"));
  if (result.run.simulated) text += simulation_banner;
  if (result.run.partial) text += "PARTIAL: this run did not cover all that it was given.\n";
  return text;
}

std::string outputs_section(const Result& result, const ShortNames& names) {
  if (result.samples == 0) return "";
  std::vector<const TensorRow*> shown;
  for (const TensorRow& row : result.outputs) {
    if (!is_ignored(result.tasks, row.name) || result.outputs.size() <= most_outputs) shown.push_back(&row);
  }
  const size_t judged = shown.size();
  if (shown.size() > most_outputs) {
    std::ranges::stable_sort(shown, {}, [](const TensorRow* row) { return std::pair(row->identical(), row->sqnr_db); });
    shown.resize(most_outputs);
  }
  TextTable table = {{shown.size() < judged ? fmt::format("Worst of {} outputs", judged) : "Output", "SQNR", "Cosine",
                      "Top-1 agreement", "Top-1 accuracy", "Note"}};
  for (const TensorRow* row : shown) {
    table.push_back(
        {names.of(row->name), decibel_cell(row->sqnr_db), row->cosine ? fixed(*row->cosine, 6) : "",
         percent_cell(row->top1_agreement),
         row->reference_top1 ? percent_cell(row->reference_top1) + " -> " + percent_cell(row->target_top1) : "",
         remark(*row)});
  }
  return format_table(table);
}

std::string stages_section(const Result& result) {
  if (result.stages.size() < 2) return "";
  TextTable table = {{"Stage", "Against reference", "Against previous", "Note"}};
  for (const Stage& stage : result.stages) {
    const bool is_first_bad = result.diagnosis && result.diagnosis->first_bad_stage == stage.name;
    table.push_back({stage.name, stage.identical ? "identical" : decibel_cell(stage.sqnr_db),
                     stage.previous_identical ? "identical" : decibel_cell(stage.previous_sqnr_db),
                     is_first_bad ? "first to go wrong" : ""});
  }
  return format_table(table);
}

std::string tensors_section(const Result& result, const ShortNames& names) {
  if (result.samples == 0) return "";
  std::vector<const TensorRow*> worst;
  for (const TensorRow& row : result.tensors) {
    if (row.status == Status::compared && (row.sqnr_db || row.non_finite_mismatches > 0)) worst.push_back(&row);
  }
  std::ranges::stable_sort(worst, {}, &TensorRow::sqnr_db);
  worst.resize(std::min(worst.size(), most_rows));
  TextTable table = {{"Worst tensors", "Operator", "SQNR", "Own SQNR", "Note"}};
  for (const TensorRow* row : worst) {
    table.push_back({names.of(row->name), row->op.value_or(""), decibel_cell(row->sqnr_db),
                     decibel_cell(row->own_sqnr_db), remark(*row)});
  }
  const Coverage& coverage = result.coverage;
  return format_table(table) +
         fmt::format("\nCoverage: {} of {} compared, {} fused into others, {} unpaired, {} not comparable.\n",
                     coverage.compared, count_of(coverage.tensors, "tensor"), coverage.fused, coverage.unpaired,
                     coverage.not_comparable);
}

std::string placement_section(const Result& result) {
  std::string text;
  if (result.acceleration) {
    text = wrapped("",
                   fmt::format("Placement{}: the accelerator runs {}.", result.device ? " on " + *result.device : "",
                               acceleration_text(result)),
                   2);
  }
  if (text.empty() && result.samples == 0 && !result.layers.empty()) {
    text = fmt::format("The report shows its {}.\n", count_of(result.layers.size(), "layer"));
  }
  if (result.float_mac_share > 0)
    text += fmt::format("Left in float: {} of the MACs.\n", percent_cell(result.float_mac_share));
  return text;
}

std::string time_section(const Result& result, const ShortNames& names) {
  std::string text;
  for (const Timing& total : result.total_times) {
    if (total.side != "target") continue;
    const Timing* before = total.on_host ? best_timing(result.total_times, "reference") : nullptr;
    const std::string line = fmt::format("Time ({}): {}{}.", time_source_text(total), time_cell(&total),
                                         before != nullptr ? " against the reference's " + time_cell(before) : "");
    const Layer* slowest = nullptr;
    double most = 0;
    for (const Layer& layer : result.layers) {
      for (const Timing& timing : layer.times) {
        if (timing.source != total.source || timing.side != total.side || timing.share.value_or(0) <= most) continue;
        slowest = &layer;
        most = *timing.share;
      }
    }
    const std::string more =
        slowest != nullptr ? fmt::format(" Slowest: {} ({}).", names.of(slowest->name), percent_cell(most)) : "";
    text += line + (line.size() + more.size() > terminal_width ? "\n " : "") + more + "\n";
  }
  std::vector<const Layer*> slow;
  for (const Layer& layer : result.layers) {
    if (layer.over_roofline) slow.push_back(&layer);
  }
  std::ranges::stable_sort(slow, std::greater{}, [](const Layer* layer) {
    const Timing* timing = best_timing(layer->times, "target");
    return timing != nullptr ? timing->share : std::nullopt;
  });
  std::vector<std::string> listed;
  for (const Layer* layer : slow) listed.push_back(names.of(layer->name));
  return listed.empty() ? text : text + wrapped("", "Far above their roofline: " + list_some(listed, 3) + ".", 2);
}

// Only a few fit, so what is missing or guessed comes before how the run was made.
std::string notes_section(const Result& result, const ShortNames& names) {
  std::vector<Note> notes(result.notes.begin(), result.notes.end());
  std::ranges::stable_partition(notes, [](const Note& note) { return note.kind != NoteKind::fact; });
  std::string text;
  for (size_t index = 0; index < std::min(notes.size(), most_rows); ++index)
    text += wrapped("Note: ", names.within(notes[index].text));
  if (notes.size() > most_rows) text += fmt::format("Note: {} more in the report.\n", notes.size() - most_rows);
  return text.empty() ? text : "\n" + text;
}

// Of the last stage that has any.
std::string rewrites_section(const Result& result) {
  std::vector<std::string> parts;
  for (const Rewrite& rewrite : result.rewrites) {
    std::string kind = rewrite.kind == rewrite::undone ? "differences that later layers undo" : rewrite.kind;
    std::ranges::replace(kind, '_', ' ');
    if (rewrite.stage == result.rewrites.back().stage)
      parts.push_back(fmt::format("{} ({})", kind, rewrite.tensors.size()));
  }
  return parts.empty()
             ? ""
             : "\n" + wrapped("", "The converter's rewrites, which are no faults: " + join(parts, ", ") + ".");
}

std::string findings_section(const Result& result, const ShortNames& names) {
  if (!result.diagnosis) return "";
  std::string text = "\n" + wrapped("", names.within(result.diagnosis->verdict));
  for (size_t index = 0; index < std::min(result.findings.size(), most_rows); ++index) {
    const Finding& finding = result.findings[index];
    text += fmt::format("\n{}. {}{}", index + 1, finding.tensor ? names.of(*finding.tensor) + "  " : "", finding.cause);
    if (finding.cost_db) text += "  costs the output " + decibel_cell(finding.cost_db);
    if (result.stages.size() > 1) text += "  in " + finding.stage;
    text += "\n" + wrapped("   ", names.within(finding.evidence));
    if (const TaskResult* task = worst_task(result.tasks); task != nullptr && finding.metric_cost)
      text += wrapped("   ", fmt::format("It makes about {} of the drop in {}.", drop_text(*task, *finding.metric_cost),
                                         drop_name(*task)));
    if (!finding.consequences.empty())
      text += wrapped("   ", "It also pushes " + names.within(list_some(finding.consequences, 3)) + " out of range.");
    text += wrapped("   ", names.within(finding.advice));
  }
  if (result.findings.size() > most_rows)
    text += fmt::format("\n{} more in the report.\n", result.findings.size() - most_rows);
  return text;
}

std::string gates_section(const Result& result, const ShortNames& names) {
  std::string text;
  for (const Gate& gate : result.gates)
    text += wrapped(gate.passed ? "PASS " : "FAIL ", gate.name + ": " + names.within(gate.detail));
  return text.empty() ? text : "\n" + text;
}

}  // namespace

std::string format_summary(const Result& result) {
  const ShortNames names(result);
  return printable(heading(result) + outputs_section(result, names) + format_tasks(result, names) +
                   stages_section(result) + tensors_section(result, names) + placement_section(result) +
                   time_section(result, names) + notes_section(result, names) + rewrites_section(result) +
                   findings_section(result, names) + speed_section(result, names) + gates_section(result, names));
}

}  // namespace layerscope
