#include "diagnose/trials/rerun.h"

#include <cmath>

#include "base/parallel.h"
#include "model/edits.h"
#include "quantize/encodings.h"

namespace layerscope::diagnosis {
namespace {

// The weights' real values are what their codes stand for, so they need not be rounded again.
Network with_real_weights(Network network) {
  network.weights.clear();
  return network;
}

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
    : subject_(&subject), network_(with_real_weights(lift(*subject.info().graph))), topology_(network_.graph) {}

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

bool Rerun::apply(const Setting& setting, Network& network) const {
  const std::optional<std::string> rounding = rounding_of(*setting.site);
  if (!rounding) return false;
  const Encoding& old = network_.tensors.at(*rounding);
  for (const std::string& tensor : tied_roundings(*rounding, setting.levels > std::exp2(bit_width(old.dtype)))) {
    network.read_back.erase(tensor);
    network.tensors.erase(tensor);
    if (setting.levels > 0) network.tensors[tensor] = like(old, setting);
  }
  return true;
}

bool Rerun::apply(const WeightPair& pair, const Tensor& values, NameMaker& names, Network& network) const {
  const auto& partners = subject_->stage().alignment->nodes;
  const auto node = partners.contains(pair.node)
                        ? std::ranges::find(network.graph.nodes, partners.at(pair.node), &Node::name)
                        : network.graph.nodes.end();
  for (size_t slot = 0; node != network.graph.nodes.end() && slot < node->inputs.size(); ++slot) {
    const Tensor* stored = network.graph.find_constant(node->input(slot));
    if (const auto laid_out = stored != nullptr ? pair.laid_out_like(*stored, values) : std::nullopt) {
      set_input(network.graph, names, *node, slot, "weight", *laid_out);
      return true;
    }
  }
  return false;
}

std::optional<std::vector<TensorMap>> Rerun::run(const Remedy& remedy, std::span<const Observation> samples) const {
  if (!remedy.mended.empty() || (remedy.settings.empty() && remedy.weights.empty())) return std::nullopt;
  Network network = network_;
  NameMaker names(network.graph);
  for (const Setting& setting : remedy.settings) {
    if (!apply(setting, network) && setting.old_step > 0) return std::nullopt;
  }
  for (const auto& [pair, values] : remedy.weights) {
    if (!apply(*pair, values, names, network)) return std::nullopt;
  }
  std::vector<Pair> wanted;
  for (const ValueInfo& output : subject_->regions().graph().outputs) {
    if (const Site* site = subject_->find(output.name)) wanted.push_back(*site->pair);
  }
  if (remedy.slice) wanted.emplace_back(*remedy.settings.front().site->pair).reading.decoding.reset();
  std::vector<std::string> taps;
  for (const Pair& pair : wanted) taps.push_back(pair.target);
  const Session session(lower(network), taps);
  std::vector<TensorMap> results(samples.size());
  parallel_for(samples.size(), [&](size_t i) {
    const TensorMap values = session.run(samples[i].own_inputs);
    for (const Pair& pair : wanted) {
      results[i][pair.reference] =
          apply_reading(pair.reading, values.at(pair.target), samples[i].reference.at(pair.reference).shape());
    }
  });
  return results;
}

}  // namespace layerscope::diagnosis
