// A gain that a converter meant and one that is a fault look the same where they are made. They differ in the layers
// after: those undo the first, and compute on with the second. So each layer is replayed on its inputs with their
// rescalings taken off, and a rescaling stays only if its readers fit better for that.

#include <algorithm>
#include <atomic>
#include <deque>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "diagnose/rewrites/channel_fit.h"
#include "diagnose/rewrites/rewrites.h"
#include "model/channels.h"
#include "model/edits.h"
#include "tensor/convert.h"

namespace layerscope {
namespace diagnosis {
namespace {

// A paired float tensor.
struct Spot {
  Pair* pair = nullptr;
  std::vector<int64_t> axes;  // That may hold its channels.
  Series handed;              // What its readers get.
  Series made;                // Before its rounding, where the target shows that.
  Span span;
  std::string tap;  // The reference's tensor that `made` stands for: before a Relu, if that is left to the rounding.
  Interval open;
  std::optional<Session> session;
  std::vector<Spot*> readers;
  std::optional<Rescaling> rescaling;
  std::optional<Rescaling> without_offset;  // The best of those, if `rescaling` has one.
  bool offset_refuted = false;
  bool refuted = false;

  bool stale = true;
};

struct BestFit {
  std::optional<Rescaling> rescaling;
  double residual = 0;
};

Series probed_values(const Probe& probe, const std::string& name, const Pair& pair, const Reading& reading) {
  Series values;
  for (size_t sample = 0; sample < probe.target.size(); ++sample) {
    const Tensor& ours = probe.reference[sample].at(pair.reference);
    const auto stored = probe.target[sample].find(name);
    if (stored == probe.target[sample].end() || !stored->second.is_numeric()) return {};
    const Tensor value = apply_reading(reading, stored->second, ours.shape());
    if (ours.dtype() != DType::f32 || ours.shape().empty() || ours.size() == 0 || value.shape() != ours.shape())
      return {};
    values.push_back(convert(value, DType::f32));
  }
  return values;
}

// The simplest rescaling that clearly beats all simpler ones. `known` ones cost no parameters.
BestFit fit_best(const Spot& spot, const Series& expected, const std::vector<Rescaling>& known, bool may_shift = true) {
  using Form = ChannelFit::Form;
  BestFit best;
  double plain = 0;
  bool is_fitted = false;
  for (const int64_t axis : spot.axes) {
    const ChannelFit fit(expected, spot.made, axis, spot.open);
    if (axis == spot.axes.front()) best.residual = plain = fit.residual({});
    if (plain < threshold::approximation) break;
    const auto consider = [&](Rescaling rescaling, std::optional<Form> form) {
      const double residual = fit.suits(rescaling) ? fit.residual(rescaling, form) : plain;
      if (residual * threshold::clearly >= best.residual || (rescaling.shifts() && !may_shift)) return;
      best = {std::move(rescaling), residual};
      is_fitted = form.has_value();
    };
    for (const Rescaling& rescaling : known) consider(rescaling, {});
    for (const Form form : {Form::gain, Form::line, Form::channel_gains, Form::channel_lines}) {
      consider(fit.best(form, known.empty() ? std::nullopt : std::optional(known.front())), form);
    }
  }
  return is_fitted && best.residual * threshold::one_bit > plain ? BestFit{{}, plain} : best;
}

class RescalingSearch {
 public:
  RescalingSearch(const Graph& reference, const ValueInfos& values, const Probe& probe, Alignment& alignment)
      : reference_(reference), values_(values), probe_(probe), alignment_(alignment) {
    const std::map<std::string, int64_t> axes = channel_axes(reference, values);
    for (Pair& pair : alignment.pairs) {
      Spot spot{.pair = &pair, .handed = probed_values(probe, pair.target, pair, pair.reading)};
      if (spot.handed.empty()) continue;
      Reading real = pair.reading;
      real.decoding.reset();
      if (pair.unrounded) spot.made = probed_values(probe, *pair.unrounded, pair, real);
      if (spot.made.empty()) spot.made = spot.handed;
      const int64_t last = std::ssize(spot.handed[0].shape()) - 1;
      spot.axes = {axes.contains(pair.reference) ? axes.at(pair.reference) : last};
      if (spot.axes[0] != last && last < 3) spot.axes.push_back(last);
      by_name_[pair.reference] = &spots_.emplace_back(std::move(spot));
    }
  }

  // Replaying costs as much as loading the model, so it needs a reason: a tensor that is plainly rescaled, or outputs
  // so far off that a fault may hide that.
  bool has_reason() const {
    std::atomic<bool> found = false;
    parallel_for(spots_.size(), [&](size_t i) {
      if (found) return;
      const Spot& spot = spots_[i];
      const Series expected = reference_values(spot.pair->reference);
      const double share = distance(expected, spot.handed) / energy(expected);
      if (reference_.is_output(spot.pair->reference) && share > threshold::gross) found = true;
      if (!(share > threshold::approximation)) return;
      const Spot as_handed{.axes = spot.axes, .made = spot.handed};
      if (fit_best(as_handed, expected, {}).rescaling) found = true;
    });
    return found;
  }

  void run(const Graph* target) {
    cut_regions();
    if (target != nullptr) weights_ = pair_weights(reference_, *target, alignment_, probe_.target_constants);
    for (bool settled = false; !settled;) {
      std::ranges::for_each(spots_, [&](Spot& spot) { refit(spot); });
      settled = true;
      for (Spot& spot : std::views::reverse(spots_)) {
        if (!spot.rescaling) continue;
        if (spot.rescaling->shifts() && !is_offset_undone(spot)) {
          spot.offset_refuted = true;
          spot.rescaling = spot.without_offset;
        } else if (is_undone(spot)) {
          continue;
        } else {
          spot.refuted = true;
          spot.rescaling.reset();
        }

        for (Spot* reader : spot.readers) reader->stale = true;
        settled = false;
      }
    }
    for (Spot& spot : spots_) spot.pair->rescaling = spot.rescaling;
  }

 private:
  Series reference_values(const std::string& tensor) const {
    Series values;
    for (const TensorMap& sample : probe_.reference) values.push_back(sample.at(tensor));
    return values;
  }

  void cut_regions() {
    NameSet cuts;
    for (const Spot& spot : spots_) cuts.insert(spot.pair->reference);
    regions_.emplace(reference_, values_, cuts);
    for (Spot& spot : spots_) {
      spot.span = regions_->span(spot.tap = spot.pair->reference);
      for (const std::string& input : spot.span.inputs) {
        if (by_name_.contains(input)) by_name_.at(input)->readers.push_back(&spot);
      }
      const Node* last = regions_->topology().producer(spot.tap);
      const std::optional<Bounds> bounds = clamp_bounds(last, constants_of(reference_));
      if (bounds && extent(spot.made).low < bounds->low && spot.pair->unrounded && spot.span.nodes.size() > 1) {
        spot.tap = last->input(0);
      } else if (bounds) {
        spot.open = {static_cast<float>(bounds->low), static_cast<float>(bounds->high)};
      }
    }
  }

  // The float operators on the target's inputs, with their rescalings taken off, but for that of `as_is`.
  std::optional<Series> replay(Spot& spot, const Spot* as_is = nullptr) {
    throw_if_cancelled();
    Series results;
    const auto failure = failure_of([&] {
      if (!spot.session) spot.session.emplace(regions_->model_of(spot.span.nodes, {spot.tap}));
      for (size_t sample = 0; sample < spot.made.size(); ++sample) {
        TensorMap feeds;
        for (const std::string& input : spot.span.inputs) {
          const Spot* source = by_name_.contains(input) ? by_name_.at(input) : nullptr;
          feeds[input] = source != nullptr ? source->handed[sample] : probe_.reference[sample].at(input);
          if (source != nullptr && source != as_is && source->rescaling)
            feeds[input] = rescaled(feeds[input], source->rescaling->inverse());
        }
        results.push_back(spot.session->run(feeds).at(spot.tap));
        if (results.back().shape() != spot.made[sample].shape()) fail("its size depends on the values");
      }
    });
    return failure ? std::nullopt : std::optional(results);
  }

  const std::optional<Rescaling>& rescaling_of(const std::string& tensor) const {
    static const std::optional<Rescaling> none;
    return by_name_.contains(tensor) ? by_name_.at(tensor)->rescaling : none;
  }

  // A graph's weights tell the gains even of channels that these few samples leave silent.
  std::optional<Rescaling> gains_in_weights(const Spot& spot) const {
    const auto weight = std::ranges::find_if(
        weights_, [&](const WeightPair& pair) { return pair.tensor == spot.pair->reference && pair.slot == 1; });
    if (weight == weights_.end()) return std::nullopt;
    const Node& node = node_named(reference_, weight->node);
    const std::optional<int64_t> axis =
        is(node, trait::product) ? weight_axis(node, 1, weight->expected.shape()) : std::nullopt;
    if (!axis) return std::nullopt;
    Tensor expected = weight->expected;
    if (const std::optional<Rescaling>& in = rescaling_of(node.input(0))) {
      if (in->gain.size() > 1 && std::ssize(in->gain) != input_channels(node, expected.shape())) return std::nullopt;
      expected = scale_input_channels(node, expected, in->inverse().gain);
    }
    Rescaling gains = ChannelFit({expected}, {weight->actual()}, *axis, {}).best(ChannelFit::Form::channel_gains, {});
    gains.axis = spot.axes.front();
    return gains;
  }

  void refit(Spot& spot) {
    if (!std::exchange(spot.stale, false) || spot.refuted || spot.span.nodes.empty() ||
        reference_.is_output(spot.pair->reference))
      return;
    const bool had_one = std::exchange(spot.rescaling, std::nullopt).has_value();
    std::vector<Rescaling> known;
    if (const std::optional<Rescaling> gains = gains_in_weights(spot)) known.push_back(*gains);
    for (const std::string& input : spot.span.inputs) {
      if (rescaling_of(input)) known.push_back(*rescaling_of(input));
    }
    if (const std::optional<Series> expected = replay(spot)) {
      spot.rescaling = fit_best(spot, *expected, known, !spot.offset_refuted).rescaling;
      if (spot.rescaling && spot.rescaling->shifts())
        spot.without_offset = fit_best(spot, *expected, known, false).rescaling;
    }

    spot.session.reset();
    for (Spot* reader : spot.readers) reader->stale |= had_one || spot.rescaling;
  }

  // Rounded weights shift a layer's channels too, so an offset must not ride on a gain that is undone.
  bool is_offset_undone(Spot& spot) {
    return std::ranges::any_of(spot.readers, [&](Spot* reader) {
      if (reader->rescaling && reader->rescaling->shifts()) return true;
      const auto residual = [&] {
        const std::optional<Series> values = replay(*reader);
        std::swap(spot.rescaling, spot.without_offset);
        return values ? misfit(*reader, *values) : 0;
      };
      const double with = residual();
      return with < threshold::simpler_wins * residual();
    });
  }

  static double misfit(const Spot& spot, const Series& expected) {
    const int64_t axis = spot.rescaling ? spot.rescaling->axis : spot.axes.front();
    return ChannelFit(expected, spot.made, axis, spot.open).residual(spot.rescaling);
  }

  bool is_undone(const Spot& spot) {
    bool supported = false;
    for (Spot* reader : spot.readers) {
      const std::optional<Series> taken_off = replay(*reader);
      const std::optional<Series> left_on = replay(*reader, &spot);
      if (!taken_off || !left_on) return false;
      const double with = misfit(*reader, *taken_off);
      const double without = reader->rescaling ? fit_best(*reader, *left_on, {}).residual : misfit(*reader, *left_on);
      // A reader that is rescaled itself may just pass the gain on, and has been vouched for already.
      if (with >
          (reader->rescaling ? threshold::one_bit : 1 / threshold::simpler_wins) * without + threshold::approximation)
        return false;
      supported = supported || reader->rescaling || with < threshold::simpler_wins * without;
    }
    return supported;
  }

  const Graph& reference_;
  const ValueInfos& values_;
  const Probe& probe_;
  const Alignment& alignment_;
  std::deque<Spot> spots_;  // In graph order.
  std::unordered_map<std::string, Spot*> by_name_;
  std::optional<Regions> regions_;
  std::vector<WeightPair> weights_;
};

}  // namespace
}  // namespace diagnosis

void find_rescalings(const Graph& reference, const ValueInfos& values, const Graph* target, const Probe& probe,
                     Alignment& alignment) {
  diagnosis::RescalingSearch search(reference, values, probe, alignment);
  if (!search.has_reason()) return;
  search.run(target);
  for (Pair& pair : alignment.pairs) {
    if (!pair.rescaling) continue;
    const auto [least, most] = std::ranges::minmax(pair.rescaling->gain);
    pair.inferences.push_back(fmt::format(
        "compared with the reference's values times {}{}, which later layers undo",
        least == most ? fmt::format("{:.3g}", least) : fmt::format("{:.3g} to {:.3g} by channel", least, most),
        pair.rescaling->shifts() ? ", plus an offset" : ""));
  }
}

}  // namespace layerscope
