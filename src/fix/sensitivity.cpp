#include "fix/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "fix/editor.h"
#include "fix/goal.h"
#include "model/channels.h"
#include "model/edits.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// A site's noise is known well enough once it was seen on this many output values.
constexpr size_t wanted_output_values = 2048;
constexpr size_t most_probe_samples = 8;
// A sample with this many times less noise than the hardest is too easy to tell anything about it.
constexpr double most_weight = 1e4;
constexpr int64_t most_kept_elements = int64_t{1} << 26;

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

// In a map of confidences, a few steep places make nearly all of the error, so one run tells little but their luck.
// This is the error to expect if each place gets the mean error of all.
double expected_error(const Tensor& input_error, const Tensor& result_error) {
  const std::span<const float> inputs = input_error.values<float>();
  const double mean = energy(input_error) / static_cast<double>(inputs.size());
  constexpr double least_share_of_mean = 1e-4;  // Under it, a slope drowns in float32's rounding.
  double slopes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double squared = static_cast<double>(inputs[i]) * inputs[i];
    if (squared > least_share_of_mean * mean) slopes += std::pow(result_error.values<float>()[i], 2) / squared;
  }
  return slopes * mean;
}

}  // namespace

Sensitivity::Sensitivity(std::shared_ptr<const EditableModel> model, const Judge& judge, const Accuracy& accuracy)
    : model_(std::move(model)), judge_(judge), graph_(unrounded_graph(*model_)), ports_(model_->sites.size()) {
  NameMaker names(graph_);
  NameSet identities;
  graph_.nodes.reserve(graph_.nodes.size() + ports_.size());  // So that the index stays valid.
  const NodeIndex nodes(graph_);
  for (size_t site = 0; site < ports_.size(); ++site) {
    if (model_->sites[site].activation) add_activation_port(site, nodes, names, identities);
    if (model_->sites[site].weight) add_weight_port(site, nodes, names);
  }
  sort_nodes(graph_);
  bypass_identities(graph_, identities);
  const NodeIndex sorted(graph_);
  for (Port& port : ports_) {
    if (!port.value.empty()) port.value = sorted[port.input].input(0);
  }
  NameSet inputs;
  for (const auto& [name, value] : neutral_) {
    graph_.constants[name] = value;
    inputs.insert(name);
  }
  find_endings();
  std::vector<std::string> taps =
      pieces_.emplace(graph_, inputs, with_state_outputs(watched(), judge.stream())).tensors_needed();
  for (const Port& port : ports_) taps.push_back(port.value);
  if (graph_.find_input(judge.mask()) != nullptr) taps.push_back(judge.mask());
  tapped_.emplace(graph_, taps);
  keep_samples(accuracy);
  pieces_->adapt_to(samples_.front());
}

void Sensitivity::find_endings() {
  const Topology topology(graph_);
  const std::vector<std::string> outputs = judge_.guiding_outputs();
  for (size_t output = 0; output < outputs.size(); ++output) {
    const Node* node = topology.producer(outputs[output]);
    while (node != nullptr && (is(node, trait::rearranges) || neutral_.contains(node->name)))
      node = topology.producer(node->input(0));
    if (is(node, trait::activation) && !is(node, trait::clamps | trait::homogeneous))
      endings_.push_back({output, node->input(0), node->outputs[0]});
  }
}

std::vector<std::string> Sensitivity::watched() const {
  std::vector<std::string> names = judge_.target_names();
  for (const Ending& ending : endings_) names.insert(names.end(), {ending.before, ending.after});
  return names;
}

// Only the first rounding adds the error: the others only see elements that it has rounded already.
void Sensitivity::add_activation_port(size_t site, const NodeIndex& nodes, NameMaker& names, NameSet& identities) {
  const std::vector<Rounding>& roundings = model_->sites[site].activation.value().roundings;
  if (nodes.find(roundings.front().encoder) == nullptr) return;
  Node& encoder = nodes[roundings.front().encoder];
  const std::string result = encoder.outputs[0];
  for (const Rounding& rounding : roundings) {
    identities.insert(rounding.encoder);
    Node* other = nodes.find(rounding.encoder);
    if (other != nullptr && other != &encoder && other->input(0) == encoder.input(0)) other->inputs[0] = result;
  }
  Port& port = ports_[site];
  port.input = names.fresh("error");
  port.value = add_behind(graph_, names, encoder, result, port.input);
  neutral_[port.input] = Tensor::zeros(DType::f32, {});
}

void Sensitivity::add_weight_port(size_t site, const NodeIndex& nodes, NameMaker& names) {
  const WeightSite& weight = model_->sites[site].weight.value();
  if (nodes.find(weight.input.node) == nullptr) return;
  Node& node = nodes[weight.input.node];
  Port& port = ports_[site];
  port.input = node.input(weight.input.slot);
  neutral_[port.input] = weight.expected;
  if (!weight.expected_bias && !weight.takes_bias) return;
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
    if (!ports_[site].value.empty()) elements += model_->sites[site].elements;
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
  const WeightSite& weight = model_->sites[site].weight.value();
  EditedWeights edited{.weights = weight.actual, .bias = weight.actual_bias};
  if (edits.contains(site)) edited = edited_weights(*model_, edits, site);
  TensorMap inputs = {{ports_[site].input, edited.weights}};
  if (edited.bias) inputs[ports_[site].bias] = *edited.bias;
  return inputs;
}

Tensor Sensitivity::rounding_error(size_t index, const Edits& edits, const TensorMap& sample) const {
  const Site& site = model_->sites[index];
  const Tensor& value = sample.at(ports_[index].value);
  if (edits.contains(index)) return difference(round_trip(value, edits.at(index).encoding.value()), value);
  const std::optional<Encoding>& read_back = site.activation.value().read_back;
  return difference(
      read_back ? dequantize(quantize(value, site.encoding), *read_back) : round_trip(value, site.encoding), value);
}

OutputSums Sensitivity::own_error(size_t site, const Edits& edits, size_t most_samples) const {
  OutputSums sums;
  if (ports_[site].input.empty() || precision_at(*model_, edits, site) == Precision::float32) return sums;
  if (model_->sites[site].weight) {
    for (const auto& [name, value] : weight_inputs(site, edits))
      sums.merge({.signal = energy(neutral_.at(name)), .error = energy(difference(value, neutral_.at(name)))});
    return sums;
  }
  for (const TensorMap& sample : std::span(samples_).first(std::min(most_samples, samples_.size())))
    sums.merge({.signal = energy(sample.at(ports_[site].value)), .error = energy(rounding_error(site, edits, sample))});
  return sums;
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

std::vector<Noise> Sensitivity::noise_by_sample(const std::vector<size_t>& sites, const Edits& edits) const {
  std::vector<Noise> noise(samples_.size(), Noise(signal_.size()));
  TensorMap inputs;
  std::vector<size_t> activations;
  for (const size_t site : sites) {
    if (ports_[site].input.empty() || precision_at(*model_, edits, site) == Precision::float32) continue;
    if (model_->sites[site].weight) inputs.merge(weight_inputs(site, edits));
    if (model_->sites[site].activation) activations.push_back(site);
  }
  for (size_t s = 0; s < samples_.size() && !(inputs.empty() && activations.empty()); ++s) {
    for (const size_t site : activations) inputs[ports_[site].input] = rounding_error(site, edits, samples_[s]);
    const TensorMap results = pieces_.value().run(samples_[s], inputs);
    if (s + 1 < samples_.size()) carry_state(results, samples_[s], samples_[s + 1], inputs);
    std::vector<OutputSums> sums = judge_.guide_sums(samples_[s], results);
    for (const auto& [output, before, after] : endings_) {
      if (!results.contains(before) || !results.contains(after) || results.at(before).dtype() != DType::f32 ||
          sums[output].reshaped)
        continue;
      sums[output].error = expected_error(difference(results.at(before), samples_[s].at(before)),
                                          difference(results.at(after), samples_[s].at(after)));
    }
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

// How hard a sample is scales the noise of all sites alike. Left in, it would make the ranking rest on the hardest
// sample alone, and so on the chance of its roundings.
void Sensitivity::weigh_samples(const std::vector<std::vector<Noise>>& parts) {
  for (size_t s = 0; s < samples_.size(); ++s) {
    std::ranges::fill(weights_[s], 0);
    for (const std::vector<Noise>& part : parts)
      std::ranges::transform(weights_[s], part[s], weights_[s].begin(), std::plus());
  }
  for (size_t i = 0; i < signal_.size(); ++i) {
    double largest = 0;
    for (const Noise& totals : weights_) largest = std::max(largest, totals[i]);
    for (Noise& weights : weights_) weights[i] = largest / std::max(weights[i], largest / most_weight + no_noise);
  }
}

std::vector<size_t> Sensitivity::reach_classes() const {
  // Sets of outputs, by number. Most tensors share theirs with their reader.
  std::vector<std::vector<size_t>> sets = {{}};
  std::map<std::vector<size_t>, size_t> numbers = {{{}, 0}};
  const auto united = [&](size_t first, size_t second) {
    if (first == second || first == 0 || second == 0) return std::max(first, second);
    std::vector<size_t> both;
    std::ranges::set_union(sets[first], sets[second], std::back_inserter(both));
    const auto [entry, is_new] = numbers.emplace(both, sets.size());
    if (is_new) sets.push_back(both);
    return entry->second;
  };
  std::unordered_map<std::string, size_t> reach;
  for (const std::string& output : watched()) {
    reach[output] = numbers[{sets.size()}] = sets.size();
    sets.push_back({sets.size()});
  }
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    size_t reached = 0;
    for (const std::string& output : node->outputs) reached = united(reached, reach[output]);
    for (const std::string& input : tensors_read(*node)) reach[input] = united(reach[input], reached);
  }
  std::vector<size_t> classes;
  for (const Port& port : ports_) classes.push_back(reach[port.input]);
  return classes;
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

}  // namespace layerscope
