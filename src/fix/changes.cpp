#include "fix/changes.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace layerscope {
namespace {

std::string range_text(const Encoding& encoding) {
  return fmt::format("{:.4g} to {:.4g}", encoding.range().first, encoding.range().second);
}

std::string describe(const Site& site, const Edit& edit) {
  const char* subject = site.weight ? "Weights" : "Values";
  if (edit.precision == Precision::float32) return fmt::format("{} kept in float.", subject);
  if (edit.kind == change_kind::sixteen_bits) {
    return fmt::format("{} raised to 16 bits{}.", subject, edit.encoding ? ", over " + range_text(*edit.encoding) : "");
  }
  if (site.activation && edit.encoding) {
    const std::optional<Encoding>& read_back = site.activation->read_back;
    if (!read_back)
      return fmt::format("Range {}, where it was {}.", range_text(*edit.encoding), range_text(site.encoding));
    return fmt::format("Range {}, where it was encoded over {} but read back over {}.", range_text(*edit.encoding),
                       range_text(site.encoding), range_text(*read_back));
  }
  if (edit.kind == change_kind::bias_correction) return "Bias shifted to cancel the mean error of the rounded weights.";
  return fmt::format("Weights rounded anew from the reference's{}{}.",
                     edit.kind == change_kind::per_channel ? ", with a scale for each channel" : "",
                     edit.bias_shift.empty() ? "" : ", and the bias shifted to cancel their mean error");
}

}  // namespace

std::vector<Change> describe_changes(const EditableModel& model, const Search& search, const CostModel& costs) {
  std::vector<Change> changes;
  Edits so_far;
  for (const auto& [index, edit] : search.edits()) {
    const Site& site = model.sites[index];
    const double cost = costs.added_cost(so_far, {{index, edit.precision}});
    so_far[index] = edit;
    std::string words = describe(site, edit);
    if (edit.precision > precision_of(site.encoding) &&
        is_needed_by_weights(model, search.edits(), index, Precision::int8))
      words += " The raised weights that multiply them need that.";
    changes.push_back({edit.kind, site.tensor, site.node, words, search.gain_db(index), cost});
  }
  std::ranges::stable_sort(changes, std::greater(), &Change::gain_db);
  return changes;
}

int64_t count_changed_layers(const EditableModel& model, const Edits& edits) {
  std::set<std::string> layers;
  for (const auto& [index, edit] : edits) layers.insert(model.sites[index].layer);
  return std::ssize(layers);
}

}  // namespace layerscope
