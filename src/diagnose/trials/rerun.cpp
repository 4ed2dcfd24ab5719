#include "diagnose/trials/rerun.h"

#include <cmath>

#include "base/parallel.h"
#include "model/bulky_weights.h"
#include "model/edits.h"
#include "model/qdq_reader.h"
#include "quantize/encodings.h"

namespace layerscope::diagnosis {
namespace {

constexpr size_t packed_bias_slot = 5;

// Its weights' real values are what their codes stand for, so they need not be rounded again.
Network lift_target(const TargetInfo& target) {
  Graph graph = *target.graph;
  const auto is_at_hand = [&](const std::string& name) { return target.computed_constants.contains(name); };
  std::erase_if(graph.nodes, [&](const Node& node) { return std::ranges::all_of(node.outputs, is_at_hand); });
  const Topology topology(graph);
  for (const auto& [name, value] : target.computed_constants) {
    if (topology.producer(name) == nullptr) graph.constants[name] = value;
  }
  prune_keeping_inputs(graph);
  const NameSet encoded = weights_left_encoded(graph, Topology(graph));
  Network network = lift(std::move(graph), encoded);
  network.weights.clear();
  return network;
}

bool is_read_as_it_is(const Reading& reading) { return !reading.permutation && !reading.decoding && !reading.reshape; }

// The user's tool would keep its habits: a symmetric range, or a scale that is a power of two.
Encoding like(const Encoding& old, const Setting& setting) {
  const auto [lowest, highest] = value_range(old.dtype);
  const bool symmetric = static_cast<double>(old.zero_point_at(0)) == (lowest + highest + 1) / 2;
  int exponent = 0;
  const Scales scales = std::frexp(old.scale[0], &exponent) == 0.5 ? Scales::power_of_two : Scales::symmetric;
  ValueRange range = setting.range;
  // It stays signed, even for values that are not negative.
  if (symmetric && range.min >= 0) range.min = -range.max;
  return activation_encoding(range, setting.levels > 256 ? Precision::int16 : Precision::int8,
                             symmetric ? scales : Scales::asymmetric);
}

}  // namespace

Rerun::Rerun(const Subject& subject)
    : subject_(&subject), network_(lift_target(subject.info())), topology_(network_.graph) {}

std::optional<std::string> Rerun::rounding_of(const Site& site) const {
  std::string tensor = site.pair->target;
  while (!network_.tensors.contains(tensor)) {
    const Node* producer = topology_.producer(tensor);
    if (!is(producer, trait::passes | trait::casts)) return std::nullopt;
    tensor = producer->input(0);
  }
  return network_.tensors.at(tensor).is_per_tensor() ? std::optional(tensor) : std::nullopt;
}

// Those with the same encoding, where nothing but moves lies between. One alone would change nothing.
NameSet Rerun::tied_roundings(const std::string& rounding, bool across_joins) const {
  NameSet tied;
  NameSet seen;
  const std::function<void(const std::string&, bool)> visit = [&](const std::string& tensor, bool forwards) {
    if (topology_.is_constant(tensor) || (tensor != rounding && !seen.insert(tensor).second)) return;
    if (const auto encoding = network_.tensors.find(tensor); encoding != network_.tensors.end()) {
      if (encoding->second != network_.tensors.at(rounding)) return;
      tied.insert(tensor);
    }
    const auto moves = [](const Node* node) {
      return node != nullptr && (moves_codes(*node) || is(node, trait::clamps));
    };
    if (const Node* producer = topology_.producer(tensor); !forwards && moves(producer)) {
      for (const std::string& input :
           std::span(producer->inputs).first(is(producer, trait::joins) ? producer->inputs.size() : 1))
        visit(input, false);
    }
    for (const Node* reader : topology_.consumers(tensor)) {
      if (!forwards || !moves(reader) || (is(reader, trait::joins) && !across_joins)) continue;
      for (const std::string& output : reader->outputs) visit(output, true);
    }
  };
  visit(rounding, false);
  visit(rounding, true);
  return tied;
}

bool Rerun::apply(const Setting& setting, Network& network, NameSet& changed) const {
  const std::optional<std::string> rounding = rounding_of(*setting.site);
  if (!rounding) return false;
  const Encoding& old = network_.tensors.at(*rounding);
  for (const std::string& tensor : tied_roundings(*rounding, setting.levels > std::exp2(bit_width(old.dtype)))) {
    changed.insert(tensor);
    network.read_back.erase(tensor);
    network.tensors.erase(tensor);
    if (setting.levels > 0) network.tensors[tensor] = like(old, setting);
  }
  return true;
}

bool Rerun::apply(const NewWeight& weight, NameMaker& names, Network& network, NameSet& changed) const {
  const WeightPair& pair = *weight.pair;
  const auto& partners = subject_->stage().alignment->nodes;
  const auto node = partners.contains(pair.node)
                        ? std::ranges::find(network.graph.nodes, partners.at(pair.node), &Node::name)
                        : network.graph.nodes.end();
  const Constants constants = constants_of(network_.graph);
  for (size_t slot = 0; node != network.graph.nodes.end() && slot < node->inputs.size(); ++slot) {
    const Node* maker = topology_.producer(node->input(slot));
    const bool is_packed = slot == 1 && node->input(packed_bias_slot).empty() && packed_weights(*node, constants);
    const Node* decoder = is_packed                                                     ? &*node
                          : maker != nullptr && decodes_bulky_weight(*maker, constants) ? maker
                                                                                        : nullptr;
    const Tensor* held = constants(node->input(slot));
    if (decoder == nullptr && held == nullptr) continue;
    const std::optional<Tensor> exact =
        pair.laid_out_like(decoder != nullptr ? decode_weight(*decoder, constants) : *held, pair.expected);
    if (!exact) continue;
    if (is_packed) become_plain_product(*node);
    set_input(network.graph, names, *node, slot, node->name + "_weight", *exact);
    if (weight.encoding) {
      Encoding& encoding = network.weights[{node->name, slot}] = *weight.encoding;
      const bool is_transposed = exact->bytes().data() != pair.expected.bytes().data();
      if (is_transposed) encoding.axis = 1 - encoding.axis;
    }
    changed.insert(node->outputs.begin(), node->outputs.end());
    return true;
  }
  return false;
}

// Those whose values in the samples can stand in for the part of the graph before the changes.
std::vector<const Site*> Rerun::unchanged_sites(const Graph& edited, NameSet changed,
                                                std::span<const Observation> samples) const {
  for (const Node& node : edited.nodes) {
    if (std::ranges::any_of(tensors_read(node), [&](const std::string& name) { return changed.contains(name); }))
      changed.insert(node.outputs.begin(), node.outputs.end());
  }
  std::vector<const Site*> sites;
  for (const Site& site : subject_->sites()) {
    const std::string& name = site.pair->target;
    const auto holds_it = [&](const Observation& seen) {
      return seen.target.contains(site.name) && seen.target.at(site.name).dtype() == DType::f32;
    };
    const bool is_inner = topology_.producer(name) != nullptr && !network_.graph.is_output(name);
    if (is_inner && is_read_as_it_is(site.pair->reading) && std::ranges::all_of(samples, holds_it) &&
        changed.insert(name).second)
      sites.push_back(&site);
  }
  return sites;
}

std::optional<std::vector<TensorMap>> Rerun::run(const Remedy& remedy, std::span<const Observation> samples) const {
  if (!remedy.mended.empty() || (remedy.settings.empty() && remedy.weights.empty())) return std::nullopt;
  Network network = network_;
  NameMaker names(network.graph);
  NameSet changed;
  for (const Setting& setting : remedy.settings) {
    if (!apply(setting, network, changed) && setting.old_step > 0) return std::nullopt;
  }
  for (const NewWeight& weight : remedy.weights) {
    if (!apply(weight, names, network, changed)) return std::nullopt;
  }
  std::vector<Pair> wanted;
  for (const ValueInfo& output : subject_->regions().graph().outputs) {
    if (const Site* site = subject_->find(output.name)) wanted.push_back(*site->pair);
  }
  if (remedy.slice) wanted.emplace_back(*remedy.settings.front().site->pair).reading.decoding.reset();
  std::vector<std::string> taps;
  for (const Pair& pair : wanted) taps.push_back(pair.target);
  const std::vector<const Site*> unchanged = unchanged_sites(network.graph, changed, samples);
  std::vector<ValueInfo> given;
  for (const Site* site : unchanged) given.push_back({site->pair->target, DType::f32});
  const Session session(extract(lower(network), given, taps));
  std::vector<TensorMap> results(samples.size());
  parallel_for(samples.size(), [&](size_t i) {
    TensorMap feeds = samples[i].own_inputs;
    for (const Site* site : unchanged) feeds[site->pair->target] = samples[i].target.at(site->name);
    const TensorMap values = session.run(feeds);
    for (const Pair& pair : wanted) {
      results[i][pair.reference] =
          apply_reading(pair.reading, values.at(pair.target), samples[i].reference.at(pair.reference).shape());
    }
  });
  return results;
}

}  // namespace layerscope::diagnosis
