// Time that goes to multipliers which stand idle, or work with more bits than the outputs need.

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "speed/findings/causes.h"
#include "speed/findings/other_forms.h"
#include "tasks/output_sums.h"

namespace layerscope::speed {
namespace {

constexpr double slow_rate = 1.0 / 3;    // Of the best layer's MACs in a given time.
constexpr int64_t smallest_array = 8;    // No array of multipliers has fewer lanes.
constexpr double eight_bits_db = 48.2;   // What they add to an error.
constexpr double harmless_error = 1e-5;  // Of the outputs' energy.

struct Obstacle {
  bool (*applies)(const Geometry& geometry);
  const char* fact;
  std::string advice;
};

std::vector<Obstacle> obstacles_on(const DeviceProfile* profile) {
  return {
      {[](const Geometry& g) { return g.depthwise; }, "a depthwise kernel, which gives the multipliers little to share",
       "A plain Conv with fewer channels is often no slower on an array of multipliers. That needs retraining."},
      {[](const Geometry& g) { return g.stride_area > 1; }, "a stride", other_form_of_stride(profile)},
      {[](const Geometry& g) { return g.channels % smallest_array != 0; }, "output channels that are no multiple of 8",
       "Join layers that read the same tensor into one, or choose channel counts that fill the array."},
  };
}

double rate_of(const Entry& entry) {
  if (entry.timing == nullptr || !entry.layer->geometry) return 0;
  const double cost = entry.timing->kernel_cycles.value_or(entry.timing->time_us.value_or(0));
  // A wider layer is slower by design, which is another finding.
  const double width = static_cast<double>(std::clamp<int64_t>(entry.layer->bits.value_or(8), 8, 16)) / 8;
  return cost > 0 ? static_cast<double>(entry.layer->macs.value_or(0)) * width * width / cost : 0;
}

// What each tensor's own error would leave at the outputs. Where that was not measured, the most sensitive stands in.
std::map<std::string, double> impacts_db(const Result& result) {
  Figure least_damping;
  for (const TensorRow& row : result.tensors) {
    if (row.impact_db && row.own_sqnr_db) {
      const double damping = *row.impact_db - *row.own_sqnr_db;
      least_damping = std::min(least_damping.value_or(damping), damping);
    }
  }
  std::map<std::string, double> impacts;
  for (const TensorRow& row : result.tensors) {
    if (row.own_sqnr_db && least_damping && row.encoding && row.encoding->is_affine() &&
        bit_width(row.encoding->dtype) == 16)
      impacts[row.name] = row.impact_db.value_or(*row.own_sqnr_db + *least_damping);
  }
  return impacts;
}

}  // namespace

Findings find_poor_shapes(Timetable& table) {
  // A CPU's kernels have no array to fill.
  if (table.is_of_this_computer()) return {};
  double best = 0;
  for (const Entry* entry : table.where([](const Entry& one) { return one.layer->placement != placement::cpu; }))
    best = std::max(best, rate_of(*entry));
  Findings findings;
  for (const Obstacle& obstacle : obstacles_on(table.profile())) {
    const std::vector<Entry*> group = table.where([&](const Entry& entry) {
      const double rate = rate_of(entry);
      return entry.share > 0 && rate > 0 && rate < slow_rate * best && obstacle.applies(*entry.layer->geometry);
    });
    if (group.empty()) continue;
    SpeedFinding& finding = findings.emplace_back(table.claim(speed_cause::shape, group));
    finding.evidence = fmt::format(
        "The multipliers mostly stand idle in {}: {}. The slowest runs at {} of the best layer's rate. {} {}.",
        layers_text(finding), table.time_text(finding.share), share_text(rate_of(*group.front()) / best),
        group.size() == 1 ? "It has" : "Each has", obstacle.fact);
    finding.advice = obstacle.advice;
  }
  return findings;
}

Findings find_needless_bits(Timetable& table) {
  const std::map<std::string, double> impacts = impacts_db(table.result());
  const Figure outputs_db = table.result().stages.empty() ? std::nullopt : table.result().stages.back().sqnr_db;
  const double allowed = std::max(harmless_error, outputs_db ? db_to_share(*outputs_db) / 4 : 0);
  double added = 0;
  std::vector<Entry*> group;
  for (Entry* entry : table.where([](const Entry& one) { return one.share > 0 && one.layer->macs > 0; })) {
    const auto impact = impacts.find(entry->layer->tensor.value_or(""));
    if (impact == impacts.end() || added + db_to_share(impact->second - eight_bits_db) > allowed) continue;
    added += db_to_share(impact->second - eight_bits_db);
    group.push_back(entry);
  }
  if (group.empty()) return {};
  SpeedFinding finding = table.claim(speed_cause::precision, group);
  finding.evidence = fmt::format(
      "The 16 bits of {} take {}. By an estimate from their impact, 8 bits there would leave the outputs at {} dB or "
      "better, apart from the other errors.",
      layers_text(finding), table.time_text(finding.share), fixed(-10 * std::log10(added), 0));
  finding.advice = "Give them 8 bits, and inspect the model again.";
  return {finding};
}

}  // namespace layerscope::speed
