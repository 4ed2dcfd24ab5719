#include "diagnose/measure/unseen.h"

#include "diagnose/measure/target_steps.h"

#include "model/channels.h"
#include "runtime/exact.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

// The float constant in a slot that quantizers round coarsely, or null. Biases get 32 bits.
const Tensor* roundable_constant(const Graph& model, const Node& node, size_t slot) {
  const Tensor* constant = model.find_constant(node.input(slot));
  if (constant == nullptr || is_synthetic(node.name) || constant->dtype() != DType::f32 || constant->size() < 2)
    return nullptr;
  if (is(node, trait::plain_product)) return slot < 2 ? constant : nullptr;
  return is(node, trait::resamples | trait::scales_channels) ? nullptr : constant;
}

// Symmetric rounding, with a scale for each channel or one for all. `gains` are what folding multiplies channels by.
Tensor round_weight(const Tensor& weight, int bits, bool per_channel, int64_t axis, std::vector<double> gains) {
  const auto [outer, size, inner] = split_at(weight.shape(), axis);
  if (std::ssize(gains) != size) gains.assign(size, 1);
  std::vector<double> largest(size);
  const auto values = weight.values<float>();
  for (int64_t row = 0; row < outer * size; ++row) {
    float most = 0;
    for (const float value : values.subspan(row * inner, inner)) most = std::max(most, std::abs(value));
    largest[row % size] = std::max(largest[row % size], most * gains[row % size]);
  }
  const double overall = std::ranges::max(largest);
  Encoding encoding{.dtype = DType::i8, .axis = axis};
  for (int64_t c = 0; c < size; ++c) {
    const double scale = (per_channel ? largest[c] : overall) / gains[c] / (std::exp2(bits - 1) - 1);
    encoding.scale.push_back(scale > 1e-35 && scale < 1e35 ? scale : 1);
  }
  return round_trip(weight, encoding);
}

std::vector<double> folded_gains(const Specimen& specimen, const Node& node, const Tensor& weight) {
  const Regions& regions = specimen.subject.regions();
  const Node* norm = regions.topology().sole_consumer(node.outputs[0]);
  if (!is(node, trait::product) || !is(norm, trait::scales_channels) || regions.is_cut(node.outputs[0])) return {};
  ChannelMap map(output_channels(node, weight.shape()));
  if (!map.append(*norm, constants_of(regions.graph()))) return {};
  for (double& gain : map.gain) gain = std::abs(gain);
  return map.gain;
}

// Rounds each sample's `tensor` to 256 levels over the range of all. Returns the error's share of the energy.
double round_to_eight_bits(std::vector<TensorMap>& samples, const std::string& tensor) {
  Series values;
  for (const TensorMap& sample : samples) {
    if (sample.at(tensor).dtype() != DType::f32) return 0;
    values.push_back(sample.at(tensor));
  }
  Interval range{0, 0};
  for_each_value(values, [&](float v) {
    if (std::isfinite(v)) range = {std::min(range.low, v), std::max(range.high, v)};
  });
  const double step = (static_cast<double>(range.high) - range.low) / 255;
  if (step == 0) return 0;
  const Series rounded = mapped(values, [&](float v) { return std::nearbyint(v / step) * step; });
  for (size_t i = 0; i < samples.size(); ++i) samples[i][tensor] = rounded[i];
  return distance(values, rounded) / energy(values);
}

// Counts what rounds in the target's own graph, from one site back to the sites before it.
Unseen unseen_in_graph(const Specimen& specimen, const std::vector<WeightCheck>& weights) {
  size_t roundings = 0;
  size_t rounded_constants = 0;
  bool opaque = false;
  for (const auto& [tensor, node, constant] : target_steps(specimen)) {
    const bool narrows = casts_to(*node, DType::f16) || casts_to(*node, DType::bf16);
    if (constant && is(node, trait::decodes)) ++rounded_constants;
    if (!constant && (narrows || is(node, trait::encodes | trait::encodes_dynamically | trait::rounds_to_whole)))
      ++roundings;
    // Bodies and private operators may round in ways that the graph does not show.
    opaque =
        opaque || nested_node_count(*node) > 0 || (!node->domain.empty() && !is(node, trait::encodes | trait::decodes));
    opaque = opaque || is(node, trait::sums_integers);
  }
  const bool more = opaque || roundings > (specimen.site.pair->encoding ? 1 : 0);
  return {
      .weights = rounded_constants > weights.size() || (opaque && weights.empty()), .tensors = more, .inputs = more};
}

}  // namespace

Graph with_rounded_weights(const Specimen& specimen, Graph model, int bits, bool per_channel, bool products_only) {
  for (const Node& node : model.nodes) {
    for (size_t slot = 0; slot < node.inputs.size() && (is(node, trait::plain_product) || !products_only); ++slot) {
      if (const Tensor* weight = roundable_constant(model, node, slot)) {
        model.constants[node.inputs[slot]] =
            round_weight(*weight, bits, per_channel, weight_axis(node, slot, weight->shape()).value_or(0),
                         folded_gains(specimen, node, *weight));
      }
    }
  }
  return model;
}

Unseen unseen_rounding(const Specimen& specimen, const Rounding& rounding, const std::vector<WeightCheck>& weights) {
  if (specimen.site.node == nullptr) return {};
  if (specimen.subject.shows_graph()) return unseen_in_graph(specimen, weights);
  const bool on_grid = std::ranges::all_of(specimen.span.inputs, [&](const std::string& input) {
    const Site* site = specimen.subject.find(input);
    Series values;
    for (const TensorMap& feeds : specimen.feeds) {
      if (feeds.at(input).dtype() == DType::f32) values.push_back(feeds.at(input));
    }
    return values.empty() || (site != nullptr && (site->pair->encoding || estimate_step(values)));
  });
  // A device's kernels may round inside a single operator too, as a Softmax from a table does.
  return {
      .weights = weights.empty(), .tensors = true, .inputs = !on_grid || rounding.step == 0, .inputs_on_grid = on_grid};
}

Trial try_eight_bits(const Specimen& specimen, const Graph& model, const Unseen& unseen, const Rounding& rounding) {
  const Graph rounded = unseen.weights ? with_rounded_weights(specimen, model, 8, false, false) : model;
  const Regions& regions = specimen.subject.regions();
  std::vector<TensorMap> samples = specimen.feeds;
  Trial trial;
  const auto round_tensor = [&](const std::string& tensor) {
    const double share = round_to_eight_bits(samples, tensor);
    if (share > trial.worst_share) std::tie(trial.worst_share, trial.worst_tensor) = std::pair(share, tensor);
  };
  if (unseen.inputs) std::ranges::for_each(specimen.span.inputs, round_tensor);

  // One node at a time, so that its results can be rounded. A sequence cannot be carried over, so then all at once.
  const bool stepwise = unseen.tensors && std::ranges::all_of(rounded.nodes, [&](const Node& node) {
                          return std::ranges::all_of(node.outputs, [&](const std::string& made) {
                            return made.empty() || regions.dtype(made) != DType::undefined;
                          });
                        });
  const Topology topology(rounded);
  for (size_t i = 0; stepwise && i + 1 < rounded.nodes.size(); ++i) {
    const Node& node = rounded.nodes[i];
    std::vector<ValueInfo> reads;
    for (const std::string& read : tensors_read(node)) {
      if (samples[0].contains(read)) reads.push_back({.name = read, .dtype = samples[0].at(read).dtype()});
    }
    std::vector<std::string> made = node.outputs;
    std::erase(made, "");
    const Session session(extract(rounded, reads, made));
    for (TensorMap& sample : samples) sample.merge(session.run(sample));
    if (!is_synthetic(node.name)) std::ranges::for_each(made, round_tensor);
    for (const ValueInfo& read : reads) {
      if (topology.consumers(read.name).back() != &node) continue;
      for (TensorMap& sample : samples) sample.erase(read.name);
    }
  }
  std::vector<ValueInfo> known;
  for (const auto& [name, value] : samples[0]) known.push_back({.name = name, .dtype = value.dtype()});
  const Session last(extract(rounded, known, {specimen.site.name}));
  Series result;
  for (size_t i = 0; i < samples.size(); ++i)
    result.push_back(specimen.judged(last.run(samples[i]).at(specimen.site.name), i));
  trial.error = distance(clamped(result, rounding.held), clamped(specimen.run(model), rounding.held));
  return trial;
}

std::optional<WeightGuess> guess_weights(const Specimen& specimen, const Rounding& rounding, const ErrorSplit& plain) {
  const Tensor* largest = nullptr;
  std::string name;
  for (const Node& node : specimen.model.nodes) {
    const Tensor* weight = is(node, trait::plain_product) ? roundable_constant(specimen.model, node, 1) : nullptr;
    if (weight != nullptr && (largest == nullptr || weight->size() > largest->size())) {
      largest = weight;
      name = node.input(1);
    }
  }
  if (largest == nullptr || value_count(specimen.target) < threshold::values_for_a_fit) return std::nullopt;
  // On few values, only a guess that leaves next to nothing is more than luck.
  const bool is_few = value_count(specimen.target) < threshold::values_for_a_guess;
  const double least_shrinking = is_few ? threshold::explains : threshold::clearly;

  const double unexplained = distance(clamped(specimen.replay, rounding.held), specimen.target) - plain.rounding;
  for (const bool per_channel : {true, false}) {
    for (int bits = 8; bits >= 2; --bits) {
      Series weighted = specimen.run(with_rounded_weights(specimen, specimen.model, bits, per_channel, true));
      const ErrorSplit split = split_error(specimen, rounding, weighted);
      const double left = distance(clamped(weighted, rounding.held), specimen.target) - split.rounding;
      if (split.rest < plain.rest * threshold::right_rounding && left < unexplained / least_shrinking)
        return WeightGuess{bits, per_channel, name, std::move(weighted)};
      // Each bit less makes 4 times the error: stop once that is too much, and skip widths that make too little.
      if (split.weights > unexplained) break;
      const int tried = bits;
      while (bits > 3 && split.weights > 0 && split.weights * std::pow(4, tried - bits) * 32 < unexplained) --bits;
    }
  }
  return std::nullopt;
}

}  // namespace layerscope::diagnosis
