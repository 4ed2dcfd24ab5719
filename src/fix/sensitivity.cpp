#include "fix/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/parallel.h"
#include "fix/goal.h"
#include "model/channels.h"
#include "model/edits.h"
#include "model/view.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// A site's noise is known well enough once it was seen on this many output values.
constexpr size_t wanted_output_values = 2048;
constexpr size_t most_probe_samples = 8;
// A sample with this many times less noise than the hardest is too easy to tell anything about it.
constexpr double most_weight = 1e4;
constexpr int64_t most_kept_elements = int64_t{1} << 26;
// A mean is of no use for other samples unless it rests on at least this much.
constexpr size_t least_bias_samples = 2;
constexpr double least_bias_positions = 8;

Tensor difference(const Tensor& left, const Tensor& right) {
  Tensor result(DType::f32, left.shape());
  std::ranges::transform(left.values<float>(), right.values<float>(), result.mutable_values<float>().begin(),
                         [](float a, float b) { return a == b ? 0 : a - b; });
  return result;
}

double energy(const Tensor& tensor) {
  double sum = 0;
  for (const float value : tensor.values<float>()) sum += static_cast<double>(value) * value;
  return std::isfinite(sum) ? sum : std::numeric_limits<float>::max();
}

bool takes_a_bias(const Node& node, const WeightSite& site) {
  const bool plain = !site.actual_bias ? node.input(2).empty() : site.actual_bias->shape().size() == 1;
  return is(node, trait::plain_product) && is(node, trait::takes_bias) && site.slot == 1 &&
         node.get("beta", 1.0F) == 1 && plain;
}

struct ChannelSums {
  std::vector<double> sums;
  double positions = 0;

  void add(const Tensor& tensor) {
    const auto [outer, size, inner] = split_at(tensor.shape(), 1);
    sums.resize(size);
    for (int64_t row = 0; row < outer * size; ++row) {
      const std::span<const float> values = tensor.values<float>().subspan(row * inner, inner);
      sums[row % size] += std::accumulate(values.begin(), values.end(), 0.0);
    }
    positions += static_cast<double>(outer * inner);
  }
};

}  // namespace

Sensitivity::Sensitivity(const EditableModel& model, const Judge& judge, const Accuracy& accuracy)
    : model_(model), judge_(judge), ports_(model.sites.size()) {
  graph_ = apply_edits(model, all_in_float(model), true);
  NameMaker names(graph_);
  NameSet identities;
  for (size_t site = 0; site < model.sites.size(); ++site) {
    if (model.sites[site].activation) add_activation_port(site, names, identities);
    if (model.sites[site].weight) add_weight_port(site, names);
  }
  sort_nodes(graph_);
  bypass_identities(graph_, identities);
  for (Port& port : ports_) {
    if (!port.value.empty()) port.value = node_named(graph_, port.input).input(0);
  }
  NameSet inputs;
  for (const auto& [name, value] : neutral_) {
    graph_.constants[name] = value;
    inputs.insert(name);
  }
  std::vector<std::string> taps =
      pieces_.emplace(graph_, inputs, with_state_outputs(judge.target_names(), judge.stream())).tensors_needed();
  for (const Port& port : ports_) taps.push_back(port.value);
  if (graph_.find_input(judge.mask()) != nullptr) taps.push_back(judge.mask());
  tapped_.emplace(graph_, taps);
  keep_samples(accuracy);
  pieces_->adapt_to(samples_.front());
}

// Only the first rounding adds the error: the others only see elements that it has rounded already.
void Sensitivity::add_activation_port(size_t site, NameMaker& names, NameSet& identities) {
  const std::vector<Rounding>& roundings = model_.sites[site].activation.value().roundings;
  const auto is_kept = [&](const Rounding& rounding) {
    return std::ranges::count(graph_.nodes, rounding.encoder, &Node::name) > 0;
  };
  if (!is_kept(roundings.front())) return;
  Node& encoder = node_named(graph_, roundings.front().encoder);
  const std::string result = encoder.outputs[0];
  for (const Rounding& rounding : roundings) {
    identities.insert(rounding.encoder);
    if (&rounding == &roundings.front() || !is_kept(rounding)) continue;
    Node& other = node_named(graph_, rounding.encoder);
    if (other.input(0) == encoder.input(0)) other.inputs[0] = result;
  }
  Port& port = ports_[site];
  port.input = names.fresh("error");
  port.value = add_behind(graph_, names, encoder, result, port.input);
  neutral_[port.input] = Tensor::zeros(DType::f32, {});
}

void Sensitivity::add_weight_port(size_t site, NameMaker& names) {
  const WeightSite& weight = model_.sites[site].weight.value();
  if (std::ranges::count(graph_.nodes, weight.target_node, &Node::name) == 0) return;
  Node& node = node_named(graph_, weight.target_node);
  Port& port = ports_[site];
  port.input = node.input(weight.slot);
  neutral_[port.input] = weight.expected;
  if (!weight.expected_bias && !takes_a_bias(node, weight)) return;
  node.inputs.resize(3);
  node.inputs[2] = port.bias = names.fresh("bias");
  neutral_[port.bias] = weight.expected_bias
                            ? *weight.expected_bias
                            : Tensor::zeros(DType::f32, {output_channels(node, weight.expected.shape())});
}

// The hardest samples. Of a stream, the run of samples that ends in the hardest.
std::vector<size_t> Sensitivity::choose_samples(const Accuracy& accuracy) const {
  int64_t elements = 1;
  for (size_t site = 0; site < ports_.size(); ++site) {
    if (!ports_[site].value.empty()) elements += model_.sites[site].elements;
  }
  std::vector<size_t> positions(accuracy.sample_shares.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, std::greater(), [&](size_t at) { return accuracy.sample_shares[at]; });
  const size_t most =
      std::min({most_probe_samples, positions.size(), static_cast<size_t>(most_kept_elements / elements) + 1});
  if (judge_.stream().state.empty()) {
    const size_t smallest_output = std::max<size_t>(judge_.smallest_output(), 1);
    positions.resize(std::min(most, (wanted_output_values + smallest_output - 1) / smallest_output));
  } else {
    const size_t first = std::max(positions.front() + 1, most) - most;
    positions.resize(most);
    std::iota(positions.begin(), positions.end(), first);
  }
  return positions;
}

void Sensitivity::keep_samples(const Accuracy& accuracy) {
  const std::vector<size_t> positions = choose_samples(accuracy);
  SampleStream stream = judge_.stream();
  // A sample of a stream needs the state that the samples before it leave.
  const size_t lead_in = stream.state.empty() ? 0 : positions.front();
  stream.indices.resize(lead_in);
  for (const size_t position : positions) stream.indices.push_back(judge_.stream().indices[position]);
  samples_.clear();
  run_stream(tapped_.value(), stream, [&](size_t position, const TensorMap& values) {
    if (position >= lead_in) samples_.push_back(values);
  });
  signal_.clear();
  for (const TensorMap& sample : samples_) {
    const std::vector<OutputSums> sums = judge_.guide_sums(sample, {});
    signal_.resize(sums.size());
    for (size_t i = 0; i < sums.size(); ++i) signal_[i] += sums[i].signal;
  }
  weights_.assign(samples_.size(), Noise(signal_.size(), 1));
}

TensorMap Sensitivity::weight_inputs(size_t site, const Edits& edits) const {
  const WeightSite& weight = model_.sites[site].weight.value();
  EditedWeights edited{.weights = weight.actual, .bias = weight.actual_bias};
  if (edits.contains(site)) edited = edited_weights(model_, edits, site);
  TensorMap inputs = {
      {ports_[site].input, edited.encoding ? round_trip(edited.weights, *edited.encoding) : edited.weights}};
  if (edited.bias) inputs[ports_[site].bias] = *edited.bias;
  return inputs;
}

Tensor Sensitivity::rounding_error(size_t index, const Edits& edits, const TensorMap& sample) const {
  const Site& site = model_.sites[index];
  const Tensor& value = sample.at(ports_[index].value);
  if (edits.contains(index)) return difference(round_trip(value, edits.at(index).encoding.value()), value);
  const std::optional<Encoding>& read_back = site.activation.value().read_back;
  return difference(
      read_back ? dequantize(quantize(value, site.encoding), *read_back) : round_trip(value, site.encoding), value);
}

double Sensitivity::own_error(size_t site, const Edits& edits) const {
  if (ports_[site].input.empty() || precision_at(model_, edits, site) == Precision::float32) return 0;
  double error = 0;
  if (model_.sites[site].weight) {
    for (const auto& [name, value] : weight_inputs(site, edits)) error += energy(difference(value, neutral_.at(name)));
  } else {
    for (const TensorMap& sample : samples_) error += energy(rounding_error(site, edits, sample));
  }
  return error;
}

// An error in recurrent state reaches the other outputs only in later samples, and may add up there.
void Sensitivity::carry_state(const TensorMap& results, const TensorMap& sample, const TensorMap& next,
                              TensorMap& inputs) const {
  for (const StateLink& link : judge_.stream().state) {
    inputs.erase(link.input);
    const bool goes_on = next.contains(link.input) && next.at(link.input).bytes() == sample.at(link.output).bytes();
    if (goes_on && results.contains(link.output)) inputs[link.input] = results.at(link.output);
  }
}

std::vector<Noise> Sensitivity::noise_by_sample(size_t index, const Edits& edits) const {
  const Site& site = model_.sites[index];
  const Port& port = ports_[index];

  std::vector<Noise> noise(samples_.size(), Noise(signal_.size()));
  if (port.input.empty() || precision_at(model_, edits, index) == Precision::float32) return noise;
  TensorMap inputs = site.weight ? weight_inputs(index, edits) : TensorMap{};
  for (size_t s = 0; s < samples_.size(); ++s) {
    if (site.activation) inputs[port.input] = rounding_error(index, edits, samples_[s]);
    const TensorMap results = pieces_.value().run(samples_[s], inputs);
    if (s + 1 < samples_.size()) carry_state(results, samples_[s], samples_[s + 1], inputs);
    std::vector<OutputSums> sums = judge_.guide_sums(samples_[s], results);
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i].signal = signal_[i];
      noise[s][i] = sums[i].lost ? broken_noise : sums[i].share();
    }
  }
  return noise;
}

Noise Sensitivity::weighted(const std::vector<Noise>& by_sample) const {
  Noise noise(signal_.size());
  for (size_t s = 0; s < by_sample.size(); ++s) {
    for (size_t i = 0; i < noise.size(); ++i) noise[i] += weights_[s][i] * by_sample[s][i];
  }
  return noise;
}

Noise Sensitivity::noise_of(size_t site, const Edits& edits) const { return weighted(noise_by_sample(site, edits)); }

std::vector<Noise> Sensitivity::noise_of_all(const Edits& edits, const std::function<bool()>& proceed) {
  std::vector<std::vector<Noise>> sites(model_.sites.size());
  parallel_for(sites.size(), [&](size_t site) {
    if (proceed()) sites[site] = noise_by_sample(site, edits);
  });
  if (std::ranges::any_of(sites, &std::vector<Noise>::empty)) return {};
  // How hard a sample is scales the noise of all sites alike. Left in, it would make the ranking rest on the hardest
  // sample alone, and so on the chance of its roundings.
  for (size_t i = 0; i < signal_.size(); ++i) {
    std::vector<double> totals(samples_.size());
    for (const std::vector<Noise>& site : sites) {
      for (size_t s = 0; s < totals.size(); ++s) totals[s] += site[s][i];
    }
    const double largest = std::ranges::max(totals);
    for (size_t s = 0; s < totals.size(); ++s)
      weights_[s][i] = largest / std::max(totals[s], largest / most_weight + no_noise);
  }
  std::vector<Noise> noise;
  noise.reserve(sites.size());
  for (const std::vector<Noise>& site : sites) noise.push_back(weighted(site));
  return noise;
}

std::map<size_t, ValueRange> Sensitivity::ranges() const {
  std::map<size_t, ValueRange> ranges;
  for (size_t site = 0; site < ports_.size(); ++site) {
    if (ports_[site].value.empty()) continue;
    Distribution seen;
    for (const TensorMap& sample : samples_) seen.widen(sample.at(ports_[site].value).values<float>());
    ranges[site] = seen.range();
  }
  return ranges;
}

std::map<size_t, Distribution> Sensitivity::distributions(const std::vector<size_t>& sites) const {
  std::vector<std::string> tensors;
  for (const size_t site : sites) {
    const std::string& value = ports_[site].value;
    if (!value.empty() && std::ranges::count(tensors, value) == 0) tensors.push_back(value);
  }
  if (tensors.empty()) return {};
  Progress silent;
  const Session session = fused_session(graph_, with_state_outputs(tensors, judge_.stream()));
  const Distributions seen = calibrate(session, tensors, judge_.stream(), true, silent);
  std::map<size_t, Distribution> by_site;
  for (const size_t site : sites) {
    if (!ports_[site].value.empty()) by_site[site] = seen.at(ports_[site].value);
  }
  return by_site;
}

std::map<size_t, std::vector<double>> Sensitivity::bias_corrections(const Edits& edits) const {
  if (sample_count() < least_bias_samples) return {};
  Graph graph = graph_;
  NameMaker names(graph);
  std::vector<size_t> sites;
  std::vector<std::string> taps;
  for (const auto& [site, edit] : edits) {
    const std::optional<WeightSite>& weight = model_.sites[site].weight;
    if (!weight || ports_[site].bias.empty() || !takes_a_bias(node_named(graph, weight->target_node), *weight))
      continue;
    // The node is linear, so running it on the weights' error gives the error of its result.
    Node node = node_named(graph, weight->target_node);
    node.name = names.fresh("weight_error");
    node.inputs = {node.input(0), names.fresh("lost_weights")};
    node.outputs = {node.name};
    graph.constants[node.input(1)] = difference(weight->expected, weight_inputs(site, edits).at(ports_[site].input));
    graph.nodes.push_back(node);
    sites.push_back(site);
    taps.push_back(node.name);
  }
  if (sites.empty()) return {};
  std::vector<ChannelSums> errors(sites.size());
  run_stream(fused_session(graph, with_state_outputs(taps, judge_.stream())), judge_.stream(),
             [&](size_t, const TensorMap& values) {
               for (size_t i = 0; i < sites.size(); ++i) errors[i].add(values.at(taps[i]));
             });
  std::map<size_t, std::vector<double>> corrections;
  for (size_t i = 0; i < sites.size(); ++i) {
    if (errors[i].positions < least_bias_positions) continue;
    for (const double sum : errors[i].sums) corrections[sites[i]].push_back(sum / errors[i].positions);
  }
  return corrections;
}

}  // namespace layerscope
