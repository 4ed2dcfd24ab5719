// Weak channels get a gain that fills their tensor's range, and the layers that read them take it out again.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "base/text.h"
#include "fix/structure/channel_group.h"
#include "fix/structure/repairs.h"
#include "fix/structure/weight_rows.h"
#include "result/repair.h"
#include "stats/moments.h"

namespace layerscope {
namespace {

using Moments = std::map<size_t, ChannelMoments>;

// How much of the way to equal channels is tried. What the activations gain, the weights that read them lose.
constexpr double strengths[] = {0.25, 0.5, 0.75, 1};
constexpr double largest_gain = 256;
// A channel that the samples hardly woke is taken to reach this share of the median channel's size.
constexpr double least_channel_size = 0.25;
// The share of a group's estimated error that may be left, and the least error that is worth a new step.
constexpr double most_left_for_free = 0.8;
constexpr double most_left_with_steps = 0.4;
constexpr double least_error_for_steps = 3e-4;
// Compensated rounding later takes about this share of the weights' error away.
constexpr double weight_error_left = 0.5;

// For each output and each channel that it reads, the largest weight; and each channel's sum of squares.
struct WeightSummary {
  WeightRows rows;
  std::vector<float> largest;
  std::vector<double> squares;
  double levels = HUGE_VAL;  // On either side of zero.
  bool per_tensor = false;

  WeightSummary(const Node& node, const Surgery& surgery, const SiteIndex& sites)
      : rows(WeightRows::of(node, surgery.constant({node.name, 1})->shape()).value()),
        squares(rows.groups * rows.channels) {
    const Tensor values = rows.rows_of(*surgery.constant({node.name, 1}));
    const float* weight = values.values<float>().data();
    largest.resize(rows.outputs * rows.channels);
    for (int64_t row = 0; row < rows.outputs; ++row) {
      float* peaks = &largest[row * rows.channels];
      double* sums = &squares[rows.group_of(row) * rows.channels];
      for (int64_t channel = 0; channel < rows.channels; ++channel) {
        for (const float* end = weight + rows.taps; weight < end; ++weight) {
          peaks[channel] = std::max(peaks[channel], std::abs(*weight));
          sums[channel] += *weight * *weight;
        }
      }
    }
    const std::optional<size_t> site = sites.of(NodeInput{node.name, 1});
    if (!site || !surgery.model().sites[*site].encoding.is_affine()) return;
    const Encoding& encoding = surgery.model().sites[*site].encoding;
    levels = std::ldexp(1, bit_width(encoding.dtype) - 1);
    per_tensor = encoding.is_per_tensor();
  }

  // Each row's squared step, with gains for the rows and for the channels.
  std::vector<double> squared_steps(const std::vector<double>* row_gains,
                                    const std::vector<double>* channel_gains) const {
    std::vector<double> steps(rows.outputs);
    for (int64_t row = 0; row < rows.outputs; ++row) {
      const float* peaks = &largest[row * rows.channels];
      const double* gains = channel_gains != nullptr ? &(*channel_gains)[rows.group_of(row) * rows.channels] : nullptr;
      double peak = 0;
      for (int64_t channel = 0; channel < rows.channels; ++channel)
        peak = std::max(peak, gains != nullptr ? peaks[channel] / gains[channel] : peaks[channel]);
      steps[row] = std::pow(peak * (row_gains != nullptr ? (*row_gains)[row] : 1) / levels, 2);
    }
    if (per_tensor) std::ranges::fill(steps, std::ranges::max(steps));
    return steps;
  }
};

// Estimates the error that a group's roundings cause in the layers that read it, as a share of their signal.
class GainChooser {
 public:
  GainChooser(const RepairScope& scope, const ChannelGroup& group, const Moments& moments, const Surgery& surgery,
              const SiteIndex& sites)
      : scope_(scope),
        model_(surgery.model()),
        group_(group),
        moments_(moments),
        energy_(group.channels),
        importance_(group.channels) {
    for (const auto& [site, axis] : group.sites) {
      for (size_t c = 0; c < energy_.size(); ++c)
        energy_[c] = std::max(energy_[c], moments.at(site).squares[c] / moments.at(site).positions);
    }
    for (const Node* node : group.makers) makers_.emplace_back(*node, surgery, sites);
    for (const Node* node : group.readers)
      signals_.push_back(add_reader(readers_.emplace_back(*node, surgery, sites).squares));
    for (const ChannelGroup::Factor& factor : group.constants) {
      if (factor.undoes) add_reader(squared_gains(factor, *surgery.constant(factor.input)));
    }
    for (const ChannelGroup::Factor& factor : group.added) {
      if (factor.undoes) add_reader(std::vector<double>(energy_.size(), 1));
    }
  }

  // Empty where none are worth having.
  std::optional<std::vector<double>> choose() const {
    const std::vector<double> room = room_to_grow();
    const double now = error_with(std::vector<double>(room.size(), 1));
    if (!group_.added.empty() && now < least_error_for_steps) return std::nullopt;
    double least = now * (group_.added.empty() ? most_left_for_free : most_left_with_steps);
    std::optional<std::vector<double>> best;
    for (const double strength : strengths) {
      std::vector<double> gains;
      for (const double most : room) gains.push_back(std::pow(most, strength));
      if (const double error = error_with(gains); error < least) std::tie(best, least) = std::pair(gains, error);
    }
    return best;
  }

  // It never shrinks, as calibration may have seen more than these samples.
  ValueRange range_with(size_t site, const std::vector<double>& gains) const {
    const ChannelMoments& seen = moments_.at(site);
    const auto [lowest, highest] = model_.sites[site].encoding.range();
    ValueRange range{lowest, highest};
    // A symmetric range is full already.
    if (model_.scales != Scales::asymmetric) return range;
    const double reach = std::max(-lowest, highest);
    for (size_t c = 0; c < gains.size(); ++c) {
      if (gains[c] == 1) continue;
      range.min = std::min(range.min, std::max(seen.lowest[c] * gains[c] * headroom(seen), -reach));
      range.max = std::max(range.max, std::min(seen.highest[c] * gains[c] * headroom(seen), reach));
    }
    return range;
  }

 private:
  static std::vector<double> squared_gains(const ChannelGroup::Factor& factor, const Tensor& constant) {
    ChannelMoments moments;
    moments.add(constant, -1 - factor.trailing_axes);
    for (double& square : moments.squares) square = factor.power > 0 ? 1 / square : square;
    return moments.squares;
  }

  // Returns the energy of the reader's result.
  double add_reader(const std::vector<double>& squares) {
    const double signal = std::inner_product(squares.begin(), squares.end(), energy_.begin(), 0.0);
    for (size_t c = 0; c < squares.size() && signal > 0; ++c) importance_[c] += squares[c] / signal;
    return signal;
  }

  // One channel's extremes rest on fewer values than the tensor's, so other samples reach further beyond them.
  double headroom(const ChannelMoments& seen) const {
    return 1.1 + 1 / std::sqrt(scope_.samples.indices.size()) + 4 / std::sqrt(seen.positions);
  }

  std::vector<double> room_to_grow() const {
    std::vector<double> room(energy_.size(), largest_gain);
    for (const auto& [site, axis] : group_.sites) {
      const Encoding& encoding = model_.sites[site].encoding;
      if (!encoding.is_affine()) continue;
      const ChannelMoments& seen = moments_.at(site);
      std::vector<double> sizes;
      for (size_t c = 0; c < room.size(); ++c) sizes.push_back(std::max(-seen.lowest[c], seen.highest[c]));
      std::vector<double> sorted = sizes;
      std::ranges::sort(sorted);
      const double reach = std::min(sorted.back(), std::max(-encoding.range().first, encoding.range().second));
      for (size_t c = 0; c < room.size(); ++c) {
        const double size = std::max(sizes[c], least_channel_size * sorted[sorted.size() / 2]) * headroom(seen);
        room[c] = std::min(room[c], size > 0 ? std::max(reach / size, 1.0) : 1);
      }
    }
    return room;
  }

  double error_with(const std::vector<double>& gains) const {
    std::vector<double> noise(gains.size());
    for (const auto& [site, axis] : group_.sites) {
      if (!model_.sites[site].encoding.is_affine() || scope_.raised.contains(site)) continue;
      const Edit edit = range_edit(model_, site, range_with(site, gains), model_.sites[site].precision(), "");
      for (double& part : noise) part += std::pow(edit.encoding.value().scale[0], 2);
    }
    const double all_energy = std::reduce(energy_.begin(), energy_.end());
    for (const WeightSummary& maker : makers_) {
      // The energy of what a row multiplies, from that of the results.
      const double input = all_energy * static_cast<double>(maker.rows.width()) /
                           std::reduce(maker.squares.begin(), maker.squares.end());
      const std::vector<double> steps = maker.squared_steps(&gains, nullptr);
      for (size_t c = 0; c < noise.size(); ++c) noise[c] += weight_error_left * steps[c] * input;
    }
    double error = 0;
    for (size_t c = 0; c < noise.size(); ++c) error += noise[c] * importance_[c] / (gains[c] * gains[c]);
    for (size_t i = 0; i < readers_.size(); ++i) {
      const WeightRows& rows = readers_[i].rows;
      std::vector<double> inputs(rows.groups);
      for (size_t c = 0; c < gains.size(); ++c)
        inputs[c / rows.channels] += energy_[c] * gains[c] * gains[c] * static_cast<double>(rows.taps);
      const std::vector<double> steps = readers_[i].squared_steps(nullptr, &gains);
      for (int64_t row = 0; row < rows.outputs && signals_[i] > 0; ++row)
        error += weight_error_left * steps[row] * inputs[rows.group_of(row)] / signals_[i];
    }
    return error / 12;  // Rounding's variance is a twelfth of the squared step.
  }

  const RepairScope& scope_;
  const EditableModel& model_;
  const ChannelGroup& group_;
  const Moments& moments_;
  std::vector<double> energy_;
  std::vector<double> importance_;
  std::vector<WeightSummary> makers_;
  std::vector<WeightSummary> readers_;
  std::vector<double> signals_;  // Of the readers' results.
};

std::vector<ChannelGroup> find_groups(const RepairScope& scope, const Surgery& surgery, NewSteps steps) {
  const EditableModel& model = scope.model;
  const GroupFinder finder(model, surgery);
  std::vector<ChannelGroup> groups;
  std::vector<bool> taken(model.sites.size());
  for (size_t index = 0; index < model.sites.size(); ++index) {
    const Site& site = model.sites[index];
    if (taken[index] || !site.activation || !has_plain_codes(site) || scope.raised.contains(index)) continue;
    if (steps == NewSteps::allowed && site.products.empty()) continue;
    std::optional<ChannelGroup> group = finder.find(index, steps);
    if (!group || (steps == NewSteps::allowed && (group->added.empty() || group->readers.empty()))) continue;
    if (std::ranges::any_of(group->sites, [&](const auto& entry) { return taken[entry.first]; })) continue;
    for (const auto& [member, axis] : group->sites) taken[member] = true;
    groups.push_back(std::move(*group));
  }
  return groups;
}

Moments measure_channels(const RepairScope& scope, const std::vector<ChannelGroup>& groups) {
  Moments moments;
  std::vector<std::string> taps;
  std::vector<std::pair<ChannelMoments*, int64_t>> wanted;
  for (const ChannelGroup& group : groups) {
    for (const auto& [site, axis] : group.sites) {
      taps.push_back(tap_of(scope.model.sites[site]));
      wanted.emplace_back(&moments[site], axis);
    }
  }
  scope.run_unrounded(taps, [&](size_t, const TensorMap& values) {
    parallel_for(taps.size(), [&](size_t i) { wanted[i].first->add(values.at(taps[i]), wanted[i].second); });
  });
  return moments;
}

std::optional<Restructuring> rescale(const RepairScope& scope, const char* kind, NewSteps steps) {
  Surgery surgery(scope.model, kind);
  const std::vector<ChannelGroup> groups = find_groups(scope, surgery, steps);
  if (groups.empty()) return std::nullopt;
  const Moments moments = measure_channels(scope, groups);
  const SiteIndex index(scope.model);
  std::vector<size_t> sites;
  size_t added = 0;
  for (const ChannelGroup& group : groups) {
    const auto is_whole = [&](const auto& entry) {
      return std::ssize(moments.at(entry.first).squares) == group.channels;
    };
    if (!std::ranges::all_of(group.sites, is_whole)) continue;
    const GainChooser chooser(scope, group, moments, surgery, index);
    const std::optional<std::vector<double>> gains = chooser.choose();
    if (!gains) continue;
    apply_gains(group, *gains, surgery);
    added += group.added.size();
    for (const auto& [site, axis] : group.sites) {
      sites.push_back(site);
      const Encoding& encoding = scope.model.sites[site].encoding;
      if (!encoding.is_affine()) continue;
      const ValueRange range = chooser.range_with(site, *gains);
      if (std::pair(range.min, range.max) != encoding.range()) surgery.set_range(site, range);
    }
  }
  if (sites.empty()) return std::nullopt;
  std::string description =
      fmt::format("The weak channels of {} scaled up to fill the range, and the weights that read them scaled down",
                  count_of(sites.size(), "tensor"));
  description += added > 0 ? fmt::format(". This adds {}.", count_of(added, "multiplication")) : ".";
  std::ranges::copy_if(surgery.changed_sites(), std::back_inserter(sites),
                       [&](size_t site) { return scope.model.sites[site].weight.has_value(); });
  return Restructuring{std::move(surgery).finish(), kind, sites, description};
}

}  // namespace

std::optional<Restructuring> equalise_channels(const RepairScope& scope) {
  return rescale(scope, change_kind::equalisation, NewSteps::none);
}

std::optional<Restructuring> smooth_channels(const RepairScope& scope) {
  // Such a converter would round around each new step.
  if (scope.rules.converter_finds_ranges()) return std::nullopt;
  return rescale(scope, change_kind::smoothing, NewSteps::allowed);
}

}  // namespace layerscope
