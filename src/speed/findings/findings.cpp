#include "speed/findings/findings.h"

#include <algorithm>

#include "base/text.h"
#include "speed/findings/causes.h"

namespace layerscope {
namespace speed {
namespace {

constexpr double least_share = 0.05;  // Less is not worth an engineer's time, but for a fallback.
constexpr double least_hotspot = 0.1;
constexpr size_t most_hotspots = 3;
constexpr double most_spread = 0.25;  // Of a layer's time. Beyond it, neighbours in the ranking change places.

Findings find_hotspots(Timetable& table) {
  std::vector<Entry*> entries = table.where([](const Entry& entry) { return entry.share >= least_hotspot; });
  if (entries.empty()) entries = table.where([](const Entry& entry) { return entry.share >= least_share; });
  entries.resize(std::min(entries.size(), most_hotspots));
  if (entries.empty()) return {};
  double macs = 0;
  double all_macs = 0;
  for (const Entry* entry : entries) macs += static_cast<double>(entry->layer->macs.value_or(0));
  for (const Layer& layer : table.result().layers) all_macs += static_cast<double>(layer.macs.value_or(0));
  SpeedFinding finding = table.claim(speed_cause::hotspot, entries);
  finding.evidence = fmt::format("Much time goes to {}: {}{}.", layers_text(finding), table.time_text(finding.share),
                                 macs > 0 ? fmt::format(", for {} of the MACs", share_text(macs / all_macs)) : "");
  finding.advice = macs > 0 ? "This is plain work. Fewer channels or a smaller input would cut it, after retraining."
                            : "This is plain work. A smaller tensor would cut it, after retraining.";
  return {finding};
}

bool is_too_noisy(Timetable& table, Notes& notes) {
  const std::vector<Entry*> leading = table.where([](const Entry& entry) { return entry.share >= least_share; });
  const auto noisy = std::ranges::find_if(leading, [](const Entry* entry) {
    const double time_us = entry->timing->time_us.value_or(0);
    // The profiler counts whole microseconds.
    return entry->timing->spread_us > std::max(most_spread * time_us, 2.0);
  });
  if (noisy == leading.end()) return false;
  notes.gap("The times are too noisy to rank the layers: '{}' takes {}, give or take {}. Time it on an idle machine.",
            (*noisy)->layer->name, duration_text((*noisy)->timing->time_us.value_or(0)),
            duration_text((*noisy)->timing->spread_us.value_or(0)));
  return true;
}

}  // namespace
}  // namespace speed

void add_speed_findings(Result& result, const std::optional<DeviceProfile>& profile) {
  using namespace speed;
  Timetable table(result, profile);
  const bool ranks = !is_too_noisy(table, result.notes);
  Findings all;
  for (const auto find :
       {find_fallbacks, find_conversions, find_spills, find_poor_shapes, find_needless_bits, find_hotspots}) {
    if (ranks || find == find_fallbacks) std::ranges::move(find(table), std::back_inserter(all));
  }
  std::erase_if(all, [](const SpeedFinding& finding) {
    return finding.share < least_share && finding.cause != speed_cause::fallback;
  });
  std::ranges::stable_sort(all, std::greater(), &SpeedFinding::share);
  result.speed_findings = std::move(all);
}

}  // namespace layerscope
