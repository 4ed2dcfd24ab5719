#include "fix/changes.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include "fix/goal.h"

namespace layerscope {
namespace {

std::string range_text(const Encoding& encoding) {
  return fmt::format("{:.4g} to {:.4g}", encoding.range().first, encoding.range().second);
}

std::string describe(const Site& site, const Edit& edit) {
  const char* subject = site.weight ? "Weights" : "Values";
  if (edit.precision == Precision::float32) return fmt::format("{} kept in float.", subject);
  if (edit.precision > site.precision()) {
    return fmt::format("{} raised to {} bits{}.", subject, bit_width(edit.precision),
                       site.activation && edit.encoding ? ", over " + range_text(*edit.encoding) : "");
  }
  if (site.activation && edit.encoding) {
    const std::optional<Encoding>& read_back = site.activation->read_back;
    if (!read_back)
      return fmt::format("Range {}, where it was {}.", range_text(*edit.encoding), range_text(site.encoding));
    return fmt::format("Range {}, where it was encoded over {} but read back over {}.", range_text(*edit.encoding),
                       range_text(site.encoding), range_text(*read_back));
  }
  return fmt::format("Weights rounded anew from the reference's{}.",
                     edit.kind == change_kind::per_channel ? ", with a scale for each channel" : "");
}

}  // namespace

Change change_of(const EditableModel& model, std::string kind, const std::vector<size_t>& sites,
                 std::string description) {
  const Site& first = model.sites[sites.front()];
  Change change{std::move(kind), first.tensor, first.node, std::move(description)};
  for (const size_t site : sites) change.tensors.push_back(model.sites[site].tensor);
  return change;
}

Change change_of(const EditableModel& model, size_t site, const Edit& edit) {
  return change_of(model, edit.kind, {site}, describe(model.sites[site], edit));
}

void add_gain(Change& sum, const Change& gained) {
  sum.gain_db = sum.gain_db.value_or(0) + gained.gain_db.value_or(0);
  sum.gain = sum.gain.value_or(0) + gained.gain.value_or(0);
}

void share_gain(const Change& together, const std::vector<double>& weights, std::span<Change> changes) {
  double all = 0;
  for (const double weight : weights) all += std::max(weight, no_noise);
  for (size_t i = 0; i < changes.size(); ++i) {
    const double share = std::max(weights[i], no_noise) / all;
    changes[i].gain_db = together.gain_db.value_or(0) * share;
    changes[i].gain = together.gain.value_or(0) * share;
  }
}

std::vector<Change> list_changes(const SearchState& state, const CostModel& costs) {
  const EditableModel& model = *state.model;
  std::vector<Change> raised;
  std::vector<double> removed;
  Precisions so_far = precisions_of(model, {});
  for (const auto& [index, edit] : state.raised) {
    Change& change = raised.emplace_back(change_of(model, index, edit));
    change.cost = costs.added_cost(so_far, {{index, edit.precision}});
    so_far[index] = edit.precision;
    if (is_needed_by_weights(model, state.raised, index, model.sites[index].precision()))
      change.description += " The raised weights that multiply them need that.";
    removed.push_back(state.noise.empty() ? 0 : excess(state.unraised_noise[index]) - excess(state.noise[index]));
  }
  share_gain(state.raising, removed, raised);
  std::ranges::stable_sort(raised, std::greater(), &Change::gain_db);
  raised.insert(raised.begin(), state.repairs.begin(), state.repairs.end());
  return raised;
}

int64_t count_changed_layers(const EditableModel& model, const Edits& edits) {
  std::set<std::string> layers;
  for (const auto& [index, edit] : with_settled(model, edits)) layers.insert(model.sites[index].layer);
  return std::ssize(layers);
}

}  // namespace layerscope
