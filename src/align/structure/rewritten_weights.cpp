#include "align/structure/rewritten_weights.h"

#include <algorithm>
#include <cmath>

#include <numeric>
#include "model/channels.h"
#include "tensor/convert.h"

namespace layerscope {
namespace structure {
namespace {

bool fits(const std::optional<Rescaling>& rescaling, int64_t channels) {
  return !rescaling || rescaling->gain.size() == 1 || std::ssize(rescaling->gain) == channels;
}

std::optional<Rescaling> inverse_of(const std::optional<Rescaling>& rescaling) {
  return rescaling ? std::optional(rescaling->inverse()) : std::nullopt;
}

Tensor with_gains(const Node& node, Tensor weights, const std::optional<Rescaling>& in,
                  const std::optional<Rescaling>& out) {
  if (in) weights = scale_input_channels(node, weights, in->gain);
  return out ? scale_output_channels(node, weights, out->gain) : weights;
}

// For a constant with one value for each channel.
void rescale_vector(WeightPair& pair, Rescaling rescaling) {
  rescaling.axis = 0;
  const auto apply = [](const Tensor& values, const Rescaling& by) {
    return rescaled(values.reshaped({static_cast<int64_t>(values.size())}), by).reshaped(values.shape());
  };
  pair.expected = apply(pair.expected, rescaling);
  pair.to_reference = [apply, back = rescaling.inverse()](const Tensor& values) { return apply(values, back); };
}

}  // namespace

bool apply_rescalings(WeightPair& pair, const Node& node, const LayerRescalings& rescalings) {
  const auto& [in, out, smoothed, encoding] = rescalings;
  if (!in && !out) return true;
  pair.rescaled = out || !smoothed;
  if (is(node, trait::takes_bias) && pair.slot == 2) {
    if ((in && in->shifts()) || !fits(out, static_cast<int64_t>(pair.expected.size()))) return false;
    if (out) rescale_vector(pair, *out);
    return true;
  }
  const Shape& shape = pair.expected.shape();
  if (!is(node, trait::product) || pair.slot != 1 || !fits(in, input_channels(node, shape)) ||
      !fits(out, output_channels(node, shape))) {
    return false;
  }
  // A gain on the input that the weights do not take back is no smoothing.
  const auto misfit = [&](const std::optional<Rescaling>& gains) {
    const Tensor due = with_gains(node, pair.expected, gains, rescalings.output);
    const Tensor actual = pair.actual();
    return std::transform_reduce(due.values<float>().begin(), due.values<float>().end(), actual.values<float>().begin(),
                                 0.0, std::plus(), [](double a, double b) { return (a - b) * (a - b); });
  };
  if (smoothed && misfit(std::nullopt) < misfit(inverse_of(in))) return apply_rescalings(pair, node, {.output = out});
  pair.expected = with_gains(node, pair.expected, inverse_of(in), out);

  pair.to_reference = [node, in = in, back = inverse_of(out)](const Tensor& values) {
    return with_gains(node, values, in, back);
  };
  if (smoothed) pair.rewrite = rewrite::smoothing;
  if (smoothed && encoding && encoding->is_per_tensor() && node.get<int64_t>("transA", 0) == 0) {
    pair.input_encoding =
        Encoding{encoding->dtype, in->inverse().gain, encoding->zero_point, is(node, trait::convolves) ? 1 : -1};
    for (double& scale : pair.input_encoding->scale) scale *= encoding->scale[0];
  }
  return true;
}

void apply_restated_statistics(std::vector<WeightPair>& pairs, const Node& ours, const Node& theirs) {
  if (pairs.size() != 4 || (pairs[2].expected.bytes() == pairs[2].actual().bytes() &&
                            pairs[3].expected.bytes() == pairs[3].actual().bytes()))
    return;
  // Statistics that were only rounded are compared as they stand.
  if (pairs[2].encoding || pairs[3].encoding) return;
  const auto spreads = [](const Tensor& variance, const Node& node) {
    std::vector<double> values = to_doubles(variance);
    for (double& value : values) value = std::sqrt(value + node.get("epsilon", 1e-5F));
    return values;
  };
  const std::vector<double> our_spread = spreads(pairs[3].expected, ours);
  const std::vector<double> their_spread = spreads(pairs[3].actual(), theirs);
  const size_t count = our_spread.size();
  Rescaling scale{.offset = std::vector<double>(count)};
  Rescaling shift{.gain = std::vector<double>(count, 1)};
  const std::vector<double> their_gain = to_doubles(pairs[0].actual());
  const std::vector<double> their_mean = to_doubles(pairs[2].actual());
  for (size_t c = 0; c < count; ++c) {
    scale.gain.push_back(their_spread[c] / our_spread[c]);
    const double moved_mean = their_mean[c] - pairs[2].expected.values<float>()[c];
    shift.offset.push_back(moved_mean * their_gain[c] / their_spread[c]);
  }
  rescale_vector(pairs[0], scale);
  rescale_vector(pairs[1], shift);
  pairs[0].rewrite = rewrite::batch_norm;
  pairs.resize(2);
}

}  // namespace structure

std::optional<Tensor> WeightPair::laid_out_like(const Tensor& stored, const Tensor& values) const {
  if (stored.size() != expected.size()) return std::nullopt;
  const Tensor held = actual();
  if (held.bytes() == stored.bytes()) return values.reshaped(stored.shape());
  if (held.shape().size() != 2 || transpose(held, {1, 0}).bytes() != stored.bytes()) return std::nullopt;
  return transpose(values, {1, 0}).reshaped(stored.shape());
}

}  // namespace layerscope
