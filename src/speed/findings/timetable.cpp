#include "speed/findings/timetable.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace layerscope::speed {
namespace {

// Whoever names a device wants to hear of that device, so even its roofline comes before this computer's times.
int trust_in(const Timing& timing) {
  if (timing.side != "target" || !timing.share) return 0;
  if (timing.on_host) return 1;
  if (timing.source == time_source::roofline) return 2;
  return timing.source == time_source::measured ? 4 : 3;
}

}  // namespace

Timetable::Timetable(const Result& result, const std::optional<DeviceProfile>& profile)
    : result_(&result), profile_(profile ? &*profile : nullptr), nodes_(result.graph) {
  int best = 1;
  for (const Layer& layer : result.layers) {
    for (const Timing& timing : layer.times) best = std::max(best, trust_in(timing));
  }
  for (const Layer& layer : result.layers) {
    Entry& entry = entries_.emplace_back(Entry{&layer});
    const auto timing = std::ranges::find(layer.times, best, trust_in);
    if (timing == layer.times.end()) continue;
    entry = {&layer, sample_ = &*timing, timing->share.value_or(0)};
    total_us_ += timing->time_us.value_or(0);
  }
}

std::vector<Entry*> Timetable::where(const std::function<bool(const Entry&)>& test) {
  std::vector<Entry*> found;
  for (Entry& entry : entries_) {
    if (test(entry)) found.push_back(&entry);
  }
  std::ranges::stable_sort(found, std::greater(), &Entry::share);
  return found;
}

SpeedFinding Timetable::claim(const char* cause, std::span<Entry* const> entries) const {
  SpeedFinding finding{.cause = cause};
  for (Entry* entry : entries) {
    finding.layers.push_back(entry->layer->name);
    finding.share = std::min(1.0, finding.share + std::exchange(entry->share, 0));
    if (entry->timing != nullptr) finding.source = entry->timing->source;
  }
  return finding;
}

std::string Timetable::time_text(double share) const {
  const char* source = sample_->on_host                           ? "as profiled on this CPU"
                       : sample_->source == time_source::roofline ? "by the roofline"
                       : sample_->source == time_source::measured ? "as measured"
                                                                  : "by the compiler's estimate";
  if (total_us_ == 0) return fmt::format("{} of the cycles {}", share_text(share), source);
  // The layers' sum is not the time of one inference: they overlap on a device, and profiling slows them here.
  return fmt::format("{} of the layers' {} {}", duration_text(share * total_us_), duration_text(total_us_), source);
}

std::string layers_text(const SpeedFinding& finding) {
  return finding.layers.size() == 1
             ? list_some(finding.layers, 1)
             : fmt::format("{} ({})", count_of(finding.layers.size(), "layer"), list_some(finding.layers, 2));
}

}  // namespace layerscope::speed
