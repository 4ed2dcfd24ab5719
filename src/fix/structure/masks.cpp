#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "fix/structure/repairs.h"
#include "fix/structure/surgery.h"
#include "result/repair.h"
#include "stats/mask.h"

namespace layerscope {
namespace {

// This far under its row's highest score, an entry gets a thousandth of that one's weight.
constexpr double negligible_score = 7;

// A constant that hides entries from a Softmax, and all that it passes on the way there.
struct MaskPath {
  std::vector<NodeInput> constants;
  std::set<size_t> sites;
  std::set<const Node*> softmaxes;
};

bool follow_mask(const Node& node, const Topology& topology, const SiteIndex& sites, NameSet& seen, MaskPath& path) {
  if (is(node, trait::softmax)) path.softmaxes.insert(&node);
  if (is(node, trait::softmax | trait::reads_shape) || !seen.insert(node.name).second) return true;
  if (const std::optional<size_t> site = sites.of(&node)) path.sites.insert(*site);
  if (!converts(&node) && !moves_codes(node) && !is(node, trait::adds | trait::multiplies | trait::chooses))
    return false;
  return std::ranges::all_of(node.outputs, [&](const std::string& output) {
    const std::vector<const Node*>& readers = topology.consumers(output);
    return !readers.empty() && std::ranges::all_of(readers, [&](const Node* reader) {
      return follow_mask(*reader, topology, sites, seen, path);
    });
  });
}

MaskPath find_masks(const Surgery& surgery, const EditableModel& model) {
  const Topology topology(model.folded);
  const SiteIndex sites(model);
  MaskPath all;
  for (const Node& node : model.folded.nodes) {
    if (!is(node, trait::adds | trait::multiplies | trait::chooses | trait::picks)) continue;
    for (size_t slot = 0; slot < node.inputs.size() && !is(node, trait::looks_up); ++slot) {
      const Tensor* values = surgery.constant({node.name, slot});
      if (values == nullptr || std::ranges::none_of(values->values<float>(), [](float v) { return v <= mask_ceiling; }))
        continue;
      MaskPath path = all;
      path.constants.push_back({node.name, slot});
      NameSet seen;
      if (follow_mask(node, topology, sites, seen, path)) all = std::move(path);
    }
  }
  return all;
}

// For each Softmax, the scores that matter: from well under the lowest of its rows' peaks, up to the highest.
std::map<std::string, ValueRange> telling_scores(const RepairScope& scope, const MaskPath& path) {
  std::map<std::string, std::string> taps;
  const SiteIndex sites(scope.model);
  const Topology topology(scope.model.folded);
  std::vector<std::string> names;
  for (const Node* softmax : path.softmaxes) {
    const std::optional<size_t> site = sites.of(topology.producer(softmax->input(0)));
    names.push_back(taps[softmax->name] = site ? tap_of(scope.model.sites[*site]) : softmax->input(0));
  }
  std::map<std::string, ValueRange> ranges;
  scope.run_unrounded(names, [&](size_t, const TensorMap& values) {
    for (const auto& [softmax, tap] : taps) {
      const std::span<const float> scores = values.at(tap).values<float>();
      const size_t width = values.at(tap).shape().empty() ? 1 : values.at(tap).shape().back();
      ValueRange& range = ranges[softmax];
      for (size_t row = 0; row < scores.size(); row += width) {
        const double peak = std::ranges::max(scores.subspan(row, width));
        if (!(peak > mask_ceiling)) continue;
        range = {std::min(range.min, peak - negligible_score - std::log(width)), std::max(range.max, peak)};
      }
    }
  });
  return ranges;
}

}  // namespace

std::optional<Restructuring> shrink_masks(const RepairScope& scope) {
  const EditableModel& model = scope.model;
  if (std::ranges::none_of(model.folded.nodes, [](const Node& node) { return is(node, trait::softmax); }))
    return std::nullopt;
  Surgery surgery(model, change_kind::mask);
  MaskPath path = find_masks(surgery, model);
  std::erase_if(path.sites, [&](size_t site) { return !has_plain_codes(model.sites[site]); });
  if (path.sites.empty()) return std::nullopt;

  const std::map<std::string, ValueRange> scores = telling_scores(scope, path);
  // Twice the span, as the scores under the mask cannot be seen, and may be higher than the others.
  double depth = 0;
  for (const auto& [softmax, range] : scores) depth = std::max(depth, std::ceil(2 * (range.max - range.min)));
  if (depth == 0 || -depth <= mask_ceiling) return std::nullopt;
  for (const NodeInput& input : path.constants) {
    Tensor values = surgery.constant(input)->clone();
    std::ranges::replace_if(values.mutable_values<float>(), [](float v) { return v <= mask_ceiling; }, -depth);
    surgery.set_constant(input, values);
  }
  const std::vector<size_t> sites(path.sites.begin(), path.sites.end());
  for (auto [site, range] : RepairScope{surgery.model(), scope.raised, scope.samples, scope.rules}.ranges(sites)) {
    range.min = std::min(range.min, -depth);
    for (const NodeInput& reader : model.sites[site].activation.value().readers) {
      // A converter that finds ranges itself takes in the whole mask.
      if (scores.contains(reader.node) && !scope.rules.converter_finds_ranges()) range.min = scores.at(reader.node).min;
    }
    surgery.set_range(site, {range.min, range.max * headroom_for(scope.samples.indices.size())});
  }
  return Restructuring{
      std::move(surgery).finish(), change_kind::mask, sites,
      fmt::format("The mask is {:.0f}, which is enough before a Softmax, and {} behind it got ranges to match.", -depth,
                  count_of(sites.size(), "tensor"))};
}

}  // namespace layerscope
