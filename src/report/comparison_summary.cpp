#include "report/comparison_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <functional>
#include "base/text.h"
#include "base/units.h"
#include "report/terminal_text.h"
#include "report/text_table.h"

namespace layerscope {
namespace {

// As in web/src/data/comparison.ts.
constexpr double same_within_db = 0.5;
constexpr size_t most_moved_tensors = 5;

// Infinite where the tensor is identical, and at minus infinity where only one side is finite.
Figure comparable_sqnr(const TensorRow& row) {
  if (row.status == Status::identical) return HUGE_VAL;
  return row.non_finite_mismatches > 0 ? Figure(-HUGE_VAL) : row.sqnr_db;
}

std::string sqnr_cell(Figure sqnr_db) {
  if (sqnr_db && std::isinf(*sqnr_db)) return *sqnr_db > 0 ? "identical" : "NaN or Inf";
  return decibel_cell(sqnr_db);
}

// One line for each figure that any run has, in the order in which they come up.
class Overview {
 public:
  explicit Overview(size_t runs) : table_{std::vector<std::string>(runs + 1)} {}

  void add(size_t run, const LabelledResult& labelled) {
    const Result& result = labelled.result;
    const auto set = [&](const std::string& label, const std::string& cell) {
      if (!cell.empty()) line(label)[run + 1] = cell;
    };
    table_[0][run + 1] = labelled.label;
    set("Device", result.device ? *result.device + (result.run.simulated ? ", simulated" : "") : "");
    set("Samples",
        result.samples > 0 ? fmt::format("{}{}", result.samples, result.run.partial ? ", partial" : "") : "");
    for (const TaskResult* task : judged_tasks(result.tasks)) {
      const bool is_against_float = !task->labelled && task->kind != TaskKind::custom;
      set(fmt::format("{}{}{}", task->metric, is_against_float ? " against float" : "",
                      result.tasks.size() > 1 ? " of " + list_some(task->outputs, 1) : ""),
          task->target ? metric_text(*task, *task->target) + (task->kind == TaskKind::signal ? " dB" : "") : "");
    }
    Figure worst;
    for (const TensorRow& row : result.outputs) {
      const Figure sqnr_db = is_ignored(result.tasks, row.name) ? std::nullopt : comparable_sqnr(row);
      if (sqnr_db) worst = std::min(*sqnr_db, worst.value_or(HUGE_VAL));
    }
    set("Worst output's SQNR", sqnr_cell(worst));
    if (const auto& counts = result.acceleration) {
      set("Accelerated MACs", percent_cell(counts->mac_share));
      set("Accelerated nodes", fmt::format("{} of {}", counts->accelerated_nodes, counts->nodes));
      set("Subgraphs", std::to_string(result.subgraphs.size()));
    }
    for (const Timing& total : result.total_times) {
      if (total.side == "target") set(fmt::format("Time ({})", time_source_text(total)), time_cell(&total));
    }
  }

  std::string text() const { return format_table(table_).erase(0, 1); }

 private:
  std::vector<std::string>& line(const std::string& label) {
    const auto found = std::ranges::find(table_, label, [](const auto& row) { return row[0]; });
    if (found != table_.end()) return *found;
    table_.emplace_back(table_[0].size())[0] = label;
    return table_.back();
  }

  TextTable table_;
};

std::optional<std::string> reference_hash(const Result& result) {
  const auto model = std::ranges::find(result.run.models, "reference", &ModelFile::role);
  return model == result.run.models.end() ? std::nullopt : model->sha256;
}

std::string comparison_notes(const Result& before, const Result& after) {
  std::string text;
  if (reference_hash(before) && reference_hash(after) && reference_hash(before) != reference_hash(after))
    text += wrapped("Note: ", "The float models differ. Tensors are matched by name alone.");
  if (before.samples > 0 && after.samples > 0 && before.samples != after.samples)
    text += wrapped("Note: ", "The numbers of samples differ, which can itself change the figures.");
  if (before.device && after.device && before.device != after.device)
    text += wrapped("Note: ", "The devices differ, so a change in time or placement is not the model's alone.");
  return text;
}

std::map<std::string, double> sqnr_by_name(const Result& result) {
  std::map<std::string, double> figures;
  for (const auto* rows : {&result.inputs, &result.tensors}) {
    for (const TensorRow& row : *rows) {
      if (const Figure sqnr_db = comparable_sqnr(row)) figures[row.name] = *sqnr_db;
    }
  }
  return figures;
}

std::string tensor_changes(const LabelledResult& before, const LabelledResult& after, const ShortNames& names) {
  struct Move {
    const std::string* name;
    double from;
    double to;
  };
  const std::map<std::string, double> earlier = sqnr_by_name(before.result);
  const std::map<std::string, double> later = sqnr_by_name(after.result);
  std::vector<Move> moves;
  size_t same = 0;
  for (const auto& [name, now] : later) {
    if (!earlier.contains(name)) continue;
    if (std::abs(now - earlier.at(name)) >= same_within_db) {
      moves.push_back({&name, earlier.at(name), now});
    } else {
      ++same;
    }
  }
  if (moves.empty() && same == 0) return "No tensor has an SQNR in both runs.\n";
  const auto better = std::ranges::count_if(moves, [](const Move& move) { return move.to > move.from; });
  const std::string tally = fmt::format("Tensors by SQNR: {} better, {} worse, {} within {} dB.\n", better,
                                        std::ssize(moves) - better, same, same_within_db);
  std::ranges::stable_sort(moves, std::greater(), [](const Move& move) { return std::abs(move.to - move.from); });
  moves.resize(std::min(moves.size(), most_moved_tensors));
  TextTable table = {{"Largest changes", before.label, after.label, "Gain"}};
  for (const auto& [name, from, to] : moves) {
    table.push_back({names.of(*name), sqnr_cell(from), sqnr_cell(to),
                     std::isfinite(to - from) ? (to > from ? "+" : "") + decibel_cell(to - from) : ""});
  }
  return tally + format_table(table);
}

// The findings of `ours` that `theirs` does not have.
std::string findings_only_in(const Result& ours, const Result& theirs, const char* lead, const ShortNames& names) {
  std::vector<std::string> parts;
  for (const Finding& finding : ours.findings) {
    const auto is_same = [&](const Finding& other) {
      return other.cause == finding.cause && other.tensor == finding.tensor;
    };
    if (std::ranges::none_of(theirs.findings, is_same))
      parts.push_back(finding.cause +
                      (finding.tensor ? " at '" + names.of(*finding.tensor) + "'" : " over many tensors"));
  }
  return parts.empty() || !theirs.diagnosis ? "" : wrapped(lead, join(parts, ", ") + ".");
}

// The nodes that `ours` runs on the accelerator, and `theirs` on the CPU.
std::string accelerated_only_in(const Result& ours, const Result& theirs, const char* lead, const ShortNames& names) {
  std::set<std::string> on_cpu;
  for (const Layer& layer : theirs.layers) {
    if (layer.placement == placement::cpu) on_cpu.insert(layer.nodes.begin(), layer.nodes.end());
  }
  std::vector<std::string> moved;
  for (const Layer& layer : ours.layers) {
    if (layer.placement != placement::accelerator) continue;
    std::ranges::copy_if(layer.nodes, std::back_inserter(moved), [&](const auto& node) { return on_cpu.erase(node); });
  }
  return moved.empty() ? "" : wrapped(lead, names.within(list_some(moved, 3)) + ".");
}

std::string changes_against(const LabelledResult& baseline, const LabelledResult& run) {
  const Result& before = baseline.result;
  const Result& after = run.result;
  const ShortNames names(after);
  const std::string lists = findings_only_in(after, before, "New findings: ", names) +
                            findings_only_in(before, after, "Findings that are gone: ", names) +
                            accelerated_only_in(before, after, "Now on the CPU: ", names) +
                            accelerated_only_in(after, before, "Now on the accelerator: ", names) +
                            comparison_notes(before, after);
  return fmt::format("\n{} against {}\n", run.label, baseline.label) + tensor_changes(baseline, run, names) +
         (lists.empty() ? "" : "\n" + lists);
}

}  // namespace

std::string format_comparison(const std::vector<LabelledResult>& runs) {
  Overview overview(runs.size());
  for (size_t run = 0; run < runs.size(); ++run) overview.add(run, runs[run]);
  std::string text = overview.text();
  for (size_t run = 1; run < runs.size(); ++run) text += changes_against(runs.front(), runs[run]);
  return printable(text);
}

}  // namespace layerscope
