#include "report/repair_summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "report/terminal_text.h"

namespace layerscope {
namespace {

constexpr size_t most_changes_listed = 20;

std::string share_cell(const Figure& share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "-"; }

std::string point_line(const RepairPoint& point) {
  const std::string sqnr = point.sqnr_db     ? fmt::format("{:.1f} dB", *point.sqnr_db)
                           : point.identical ? "identical"
                                             : "not finite";
  return fmt::format("  {:<12} {:>12} {:>10} {:>15} {:>13.0f}%\n", point.label, sqnr, share_cell(point.agreement),
                     share_cell(point.int8_mac_share), point.cost);
}

std::string change_lines(const std::vector<Change>& changes, const ShortNames& names) {
  if (changes.empty()) return "";
  std::string text = fmt::format("\nChanges\n  {:>9} {:>7}\n", "gain", "time");
  for (size_t i = 0; i < std::min(changes.size(), most_changes_listed); ++i) {
    const Change& change = changes[i];
    text += wrapped(fmt::format("  {:>+6.1f} dB {:>+6.1f}%  ", change.gain_db.value_or(0), change.cost),
                    names.of(change.tensor) + ": " + names.within(change.description));
  }
  if (changes.size() > most_changes_listed)
    text += fmt::format("  and {} more in the report\n", changes.size() - most_changes_listed);
  return text;
}

}  // namespace

std::string format_repair_summary(const Result& result) {
  const Repair& repair = result.repair.value();
  const ShortNames names(result);
  std::string text = result.run.simulated ? simulation_banner : "";
  text +=
      fmt::format("  {:<12} {:>12} {:>10} {:>15} {:>14}\n", "", "worst output", "top-1", "MACs in 8 bits", "est. time");
  text += point_line(repair.before) + point_line(repair.after);
  if (repair.default_run) text += point_line(*repair.default_run);
  text += change_lines(repair.changes, names) + "\nNotes\n";
  for (const Note& note : result.notes) text += wrapped("  - ", names.within(note.text));
  const std::string spent = count_of(static_cast<size_t>(repair.evaluations), "evaluation");
  return printable(text + "\n" + wrapped("", fmt::format("{} ({})", names.within(repair.verdict), spent)));
}

}  // namespace layerscope
