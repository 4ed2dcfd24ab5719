#include "diagnose/trials/twin.h"

#include <cmath>

#include "base/parallel.h"
#include "model/edits.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

Tensor scalar(double value) { return Tensor::from<float>({}, {static_cast<float>(value)}); }

float rounded_to(float value, double step) {
  return step > 0 ? static_cast<float>(std::nearbyint(value / step) * step) : value;
}

// Where the target's values stop, if they do. A range that was only seen need not be a limit.
std::optional<Interval> saturation(const Site& site, const Series& replay, const Series& target) {
  if (site.pair->encoding && site.pair->encoding->is_affine()) return site.held;
  const Interval seen = extent(target);
  const Interval due = extent(replay);
  const double margin = threshold::cut_off * (seen.high - seen.low);
  const bool cut = due.high > seen.high + margin || due.low < seen.low - margin;
  return cut && seen.low < seen.high && estimate_step(target) ? std::optional(seen) : std::nullopt;
}

}  // namespace

Twin::Twin(const Subject& subject, const Replay& replay, std::span<const Observation> samples)
    : subject_(&subject), samples_(samples), graph_(subject.regions().graph()) {
  std::vector<TensorMap> replayed(samples.size());
  parallel_for(samples.size(), [&](size_t i) { replayed[i] = replay.run(samples[i]); });
  for (const Observation& seen : samples) feeds_.push_back(seen.fed);
  NameSet selections;
  for (const Node& node : graph_.nodes) {
    if (is(node, trait::selects)) selections.insert(node.outputs.begin(), node.outputs.end());
  }
  // An error fits only the shape that it was seen in.
  const NameSet shapeless = subject.regions().downstream(selections);
  NameMaker names(graph_);
  const size_t own_nodes = graph_.nodes.size();
  std::vector<std::string> taps;
  for (const Site& site : subject.sites()) {
    if (subject.regions().dtype(site.name) != DType::f32 || shapeless.contains(site.name)) continue;
    Series values;
    for (size_t i = 0; i < samples.size(); ++i) {
      const bool known = replayed[i].contains(site.name) && samples[i].target_view(site.name) != nullptr &&
                         replayed[i].at(site.name).shape() == samples[i].target_view(site.name)->shape();
      values.push_back(known ? replayed[i].at(site.name) : Tensor());
    }
    for (TensorMap& sample : replayed) sample.erase(site.name);
    if (std::ranges::all_of(values, &Tensor::is_numeric)) add_site(site, std::move(values), samples, names);
    if (is(site.node, trait::joins)) taps.push_back(site.name);
  }
  for (Node& node : std::span(graph_.nodes).first(own_nodes)) rename_reads(node, results_);
  sort_nodes(graph_);
  for (const ValueInfo& output : graph_.outputs) taps.push_back(output.name);
  for (std::string& tap : taps) tap = results_.contains(tap) ? results_.at(tap) : tap;
  session_.emplace(graph_, taps);
}

void Twin::add_site(const Site& site, Series replay, std::span<const Observation> samples, NameMaker& names) {
  Series target;
  for (const Observation& seen : samples) target.push_back(convert(*seen.target_view(site.name), DType::f32));
  const std::optional<Interval> limits = saturation(site, replay, target);
  if (!limits && distance(replay, target) == 0) return;
  Port& port = ports_[&site];
  std::string value = site.name;
  const auto add_step = [&](Step step) {
    std::string operand = graph_.inputs.emplace_back(ValueInfo{names.fresh(site.name + "/operand"), DType::f32}).name;
    const std::string result = names.fresh(site.name + "/step");
    append_step(graph_, step, std::exchange(value, result), operand, result);
    return operand;
  };
  if (limits) {
    port.low = add_step(Step::at_least);
    port.high = add_step(Step::at_most);
  }
  port.error = add_step(Step::add);
  results_[site.name] = value;
  const Interval held = limits.value_or(Interval());
  for (size_t i = 0; i < samples.size(); ++i) {
    const float* due = replay[i].values<float>().data();
    feeds_[i][port.error] = mapped(target[i], [&](float found) {
      const float error = found - held.clamp(*due++);
      return std::isfinite(error) ? error : 0;
    });
    feeds_[i][port.low] = scalar(held.low);
    feeds_[i][port.high] = scalar(held.high);
  }
  port.replay = std::move(replay);
}

// The error that is not rounding, such as that of the weights, stays. Only its size is known, so it keeps its shape.
void Twin::apply(const Setting& setting, size_t sample, TensorMap& feeds) const {
  const auto found = ports_.find(setting.site);
  if (found == ports_.end()) return;
  const Port& port = found->second;
  const Interval held{feeds.at(port.low).values<float>()[0], feeds.at(port.high).values<float>()[0]};
  const Series inside = clamped({port.replay[sample]}, held);
  const double error = energy({feeds.at(port.error)});
  const double rounding = distance(inside, mapped(inside, [&](float v) { return rounded_to(v, setting.old_step); }));
  const double kept = error > rounding ? std::sqrt(1 - rounding / error) : 0;
  const bool rounds = setting.levels > 0;
  const Interval range =
      rounds ? Interval{static_cast<float>(setting.range.min), static_cast<float>(setting.range.max)} : Interval();
  const double step = rounds ? (setting.range.max - setting.range.min) / (setting.levels - 1) : 0;
  const float* due = port.replay[sample].values<float>().data();
  feeds[port.error] = mapped(feeds.at(port.error), [&](float old) {
    const float value = range.clamp(*due++);
    return std::isfinite(value) ? kept * old + rounded_to(value, step) - value : 0;
  });
  // Steps that only move the values keep their input's encoding.
  for (std::vector<std::string> waiting{setting.site->name}; !waiting.empty();) {
    const std::string tensor = waiting.back();
    waiting.pop_back();
    if (const auto tied = ports_.find(subject_->find(tensor)); tied != ports_.end()) {
      feeds[tied->second.low] = scalar(range.low);
      feeds[tied->second.high] = scalar(range.high);
    }
    for (const Node* reader : subject_->regions().topology().consumers(tensor)) {
      if (reader->input(0) == tensor && only_moves_data(*reader, graph_)) waiting.push_back(reader->outputs[0]);
    }
  }
}

std::vector<TensorMap> Twin::run(const Remedy& remedy) const {
  std::vector<TensorMap> results(feeds_.size());
  parallel_for(feeds_.size(), [&](size_t sample) {
    TensorMap feeds = feeds_[sample];
    for (const Setting& setting : remedy.settings) apply(setting, sample, feeds);
    for (const Site* site : remedy.mended) {
      if (!ports_.contains(site)) continue;
      const Port& port = ports_.at(site);
      feeds[port.error] = scalar(0);
      feeds[port.low] = scalar(Interval().low);
      feeds[port.high] = scalar(Interval().high);
    }
    const auto change = remedy.change.find(samples_[sample].position);
    if (change != remedy.change.end() && ports_.contains(remedy.reweighted)) {
      Tensor& error = feeds.at(ports_.at(remedy.reweighted).error);
      const float* added = change->second.values<float>().data();
      error = mapped(error, [&](float old) { return old + *added++; });
    }
    TensorMap& values = results[sample] = session_->run(feeds);
    for (const auto& [site, tensor] : results_) {
      if (values.contains(tensor)) values[site] = values.at(tensor);
    }
  });
  return results;
}

}  // namespace layerscope::diagnosis
