#include "fix/structure/repairs.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "fix/editor.h"
#include "fix/piecewise.h"
#include "result/repair.h"

namespace layerscope {
namespace {

// Other samples than calibration's reach a little beyond some of its extremes. Beyond most of them, it cut them off.
constexpr double least_overshoot = 1.05;

}  // namespace

const std::string& tap_of(const Site& site) { return site.activation.value().roundings.front().codes; }

void RepairScope::run_unrounded(const std::vector<std::string>& taps,
                                const std::function<void(size_t, const TensorMap&)>& visit, size_t most) const {
  SampleStream stream = samples;
  if (stream.state.empty()) stream.indices.resize(std::min(stream.indices.size(), most));
  run_stream(Session(unrounded_graph(model), with_state_outputs(taps, stream)), stream, visit);
}

std::map<size_t, ValueRange> RepairScope::ranges(const std::vector<size_t>& sites) const {
  std::vector<std::string> taps;
  for (const size_t site : sites) taps.push_back(tap_of(model.sites[site]));
  std::map<size_t, ValueRange> found;
  if (sites.empty()) return found;
  run_unrounded(taps, [&](size_t, const TensorMap& values) {
    for (size_t i = 0; i < sites.size(); ++i) {
      const ValueRange seen = finite_range(values.at(taps[i]).values<float>());
      ValueRange& range = found[sites[i]];
      range = {std::min(range.min, seen.min), std::max(range.max, seen.max)};
    }
  });
  return found;
}

std::optional<Restructuring> calibrate_by_extremes(const RepairScope& scope) {
  if (!scope.rules.converter_finds_ranges()) return std::nullopt;
  const EditableModel& model = scope.model;
  std::vector<size_t> sites;
  for (size_t index = 0; index < model.sites.size(); ++index) {
    const Site& site = model.sites[index];
    if (site.activation && has_plain_codes(site)) sites.push_back(index);
  }
  const std::map<size_t, ValueRange> seen = scope.ranges(sites);
  Edits edits;
  Restructuring result{.kind = change_kind::calibration};
  size_t unbounded = 0;
  size_t cut_off = 0;
  for (const size_t index : sites) {
    const Site& site = model.sites[index];
    auto [lowest, highest] = site.encoding.range();
    std::vector<size_t> sharing = site.activation.value().joined;
    sharing.push_back(index);
    for (const size_t other : sharing)
      std::tie(lowest, highest) =
          std::pair(std::min(lowest, seen.at(other).min), std::max(highest, seen.at(other).max));
    const Edit edit = range_edit(model, index, {lowest, highest}, site.precision(), change_kind::calibration);
    const double growth = edit.encoding.value().scale[0] / site.encoding.scale[0];
    unbounded += site.activation->bounds ? 0 : 1;
    cut_off += growth > least_overshoot ? 1 : 0;
    if (growth <= least_overshoot) continue;
    edits[index] = edit;
    result.sites.push_back(index);
  }
  if (edits.empty() || 2 * cut_off <= unbounded) return std::nullopt;
  result.model = settled(model, edits);
  result.description = fmt::format("Calibrated by minimum and maximum, which widens the ranges of {}.",
                                   count_of(edits.size(), "tensor"));
  return result;
}

}  // namespace layerscope
