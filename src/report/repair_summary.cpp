#include "report/repair_summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "report/task_summary.h"
#include "report/terminal_text.h"

namespace layerscope {
namespace {

constexpr size_t most_changes_listed = 20;

std::string share_cell(const Figure& share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "-"; }

// The second column is the goal's own figure, or else the agreement of outputs that hold classes.
enum class GoalColumn { drop, agreement, none };

std::string point_line(const RepairPoint& point, GoalColumn column) {
  const std::string figure =
      column == GoalColumn::agreement ? share_cell(point.agreement) : (point.drop ? fixed(*point.drop, 2) : "");
  const std::string measured = point.measured_cost ? fmt::format("  (measured: {:.0f}%)", *point.measured_cost) : "";
  return fmt::format("  {:<12} {:>12} {:>10} {:>15} {:>13.0f}%{}\n", point.label, sqnr_text(point), figure,
                     share_cell(point.int8_mac_share), point.cost, measured);
}

std::string change_lines(const Repair& repair, const ShortNames& names) {
  const std::vector<Change>& changes = repair.changes;
  if (changes.empty()) return "";
  std::string text = fmt::format("\nChanges, with their gain in {}\n  {:>7} {:>7}\n", repair.gain_unit, "gain", "time");
  for (size_t i = 0; i < std::min(changes.size(), most_changes_listed); ++i) {
    const Change& change = changes[i];
    const std::string others = change.tensors.size() > 1 ? " and others" : "";
    text +=
        wrapped(fmt::format("  {:>+7.2f} {:>+6.1f}%  ", change.gain.value_or(change.gain_db.value_or(0)), change.cost),
                names.of(change.tensor) + others + ": " + names.within(change.description));
  }
  if (changes.size() > most_changes_listed)
    text += fmt::format("  and {} more in the report\n", changes.size() - most_changes_listed);
  return text;
}

}  // namespace

std::string format_repair_summary(const Result& result) {
  const Repair& repair = result.repair.value();
  const ShortNames names(result);
  const bool has_classes = repair.min_agreement || std::ranges::any_of(result.outputs, [](const TensorRow& row) {
                             return row.top1_agreement.has_value();
                           });
  const GoalColumn column =
      repair.max_drop ? GoalColumn::drop : (has_classes ? GoalColumn::agreement : GoalColumn::none);
  const char* titles[] = {"drop", "top-1", ""};
  std::string text = result.run.simulated ? simulation_banner : "";
  text += fmt::format("  {:<12} {:>12} {:>10} {:>15} {:>14}\n", "", "worst output", titles[static_cast<int>(column)],
                      "MACs in 8 bits", "est. time");
  text += point_line(repair.before, column) + point_line(repair.after, column);
  if (repair.default_run) text += point_line(*repair.default_run, column);
  text += change_lines(repair, names) + format_task_readings(result, names) + "\nNotes\n";
  for (const Note& note : result.notes) text += wrapped("  - ", names.within(note.text));
  const std::string spent = count_of(static_cast<size_t>(repair.evaluations), "evaluation");
  return printable(text + "\n" + wrapped("", fmt::format("{} ({})", names.within(repair.verdict), spent)));
}

}  // namespace layerscope
