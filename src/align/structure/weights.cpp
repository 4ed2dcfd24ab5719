#include <algorithm>

#include "align/alignment.h"
#include "align/structure/rewritten_weights.h"
#include "align/structure/storage.h"
#include "base/parallel.h"
#include "model/bulky_weights.h"
#include "model/channels.h"
#include "model/qdq_reader.h"
#include "runtime/exact.h"
#include "tensor/convert.h"
#include "tensor/memory.h"

namespace layerscope {
namespace structure {
namespace {

struct Weight {
  std::string name;  // As in the user's file.
  Shape shape;
  std::function<Tensor()> values;  // float32.
  std::optional<Encoding> encoding;
};

std::optional<Encoding> encoding_of_integer_operand(const LogicalGraph& graph, const Node& node, size_t slot) {
  if (!is(node, trait::product)) return encoding_of_codes(graph, node.input(slot));
  return slot == 1 ? integer_weight_encoding(node, graph.topology(), graph.constants()) : std::nullopt;
}

Weight with_origin(const LogicalGraph& graph, Weight weight) {
  const Node* producer = graph.topology().producer(weight.name);
  for (; is(producer, trait::casts | trait::passes); producer = graph.topology().producer(weight.name)) {
    weight.name = producer->input(0);
  }
  if (is(producer, trait::decodes)) {
    weight.name = producer->input(0);
    weight.encoding = encoding_of(graph, *producer);
  } else if (graph.constant(weight.name)->dtype() == DType::f16) {
    weight.encoding = Encoding{.dtype = DType::f16};
  }
  return weight;
}

std::optional<Weight> read_weight(const LogicalGraph& graph, const Node& node, size_t slot) {
  const std::string& name = node.input(slot);
  if (const Node* maker = graph.topology().producer(name); graph.is_left_encoded(maker))
    return with_origin(graph, {name, graph.constant(maker->input(0))->shape(), graph.constant_reader(name)});
  const Tensor* value = graph.constant(name);
  if (value == nullptr || !value->is_numeric()) return std::nullopt;
  if (const auto packed = slot == 1 ? packed_weights(node, graph.constants()) : std::nullopt)
    return Weight{name, packed->codes.shape(), weight_decoder(node, graph.constants()), packed->encoding};
  if (is_float(value->dtype()))
    return with_origin(graph, {name, value->shape(), [held = *value] { return convert(held, DType::f32); }});
  if (bit_width(value->dtype()) > 16) return std::nullopt;
  const std::optional<Encoding> encoding = encoding_of_integer_operand(graph, node, slot);
  if (!encoding) return std::nullopt;
  return Weight{name_in_file(name), value->shape(), [codes = *value, by = *encoding] { return dequantize(codes, by); },
                encoding};
}

// The weights of the reference's nodes that one node of the target stands for.
class LayerWeights {
 public:
  LayerWeights(const LogicalGraph& reference, const LogicalGraph& target, const Node& theirs,
               std::vector<const Node*> group, std::string tensor, std::vector<WeightPair>& pairs)
      : reference_(&reference),
        target_(&target),
        theirs_(&theirs),
        group_(std::move(group)),
        tensor_(std::move(tensor)),
        pairs_(&pairs) {}

  void pair() {
    const auto has_weights = [](const Node* node) { return is(node, trait::product); };
    if (const auto layer = std::ranges::find_if(group_, has_weights); layer != group_.end() && has_weights(theirs_)) {
      pair_layer(**layer, {layer + 1, group_.end()});
    } else if (const auto same = std::ranges::find(group_, theirs_->op, &Node::op); same != group_.end()) {
      // A Resize's scales are no weights, and change places with the layout.
      const size_t slots = is(theirs_, trait::resamples) ? 1 : (*same)->inputs.size();
      for (size_t slot = 0; slot < slots; ++slot) pair_slot(**same, slot);
    }
  }

 private:
  void add(const Node& ours, size_t slot, const std::string& name, const Tensor& expected, const Weight& actual) {
    if (std::cmp_not_equal(expected.size(), element_count(actual.shape)) || expected.size() == 0) return;
    const bool keeps_axes = expected.shape() == actual.shape;
    const bool has_axis = actual.encoding && actual.encoding->scale.size() > 1;
    pairs_->push_back({name, actual.name, ours.name, slot, tensor_, folded_, expected,
                       [values = actual.values, shape = expected.shape()] { return values().reshaped(shape); },
                       keeps_axes || !has_axis ? actual.encoding : std::nullopt});
  }

  void pair_slot(const Node& ours, size_t slot) {
    const std::optional<Weight> expected = read_weight(*reference_, ours, slot);
    std::optional<Weight> actual = read_weight(*target_, *theirs_, slot);
    if (!actual && slot < 2 && is(ours, trait::adds | trait::multiplies))
      actual = read_weight(*target_, *theirs_, 1 - slot);
    if (expected && actual) add(ours, slot, ours.input(slot), expected->values(), *actual);
  }

  void pair_layer(const Node& ours, const std::vector<const Node*>& steps) {
    pair_slot(ours, 0);
    const std::optional<Weight> expected = read_weight(*reference_, ours, 1);
    std::optional<Weight> actual = read_weight(*target_, *theirs_, 1);
    if (!expected || !actual || expected->shape.size() < 2) return;
    if (transposes_weights(ours) != transposes_weights(*theirs_) && actual->shape.size() == 2) {
      actual->values = [stored = actual->values] { return transpose(stored(), {1, 0}); };
      std::ranges::reverse(actual->shape);
      if (actual->encoding) actual->encoding->axis = actual->encoding->axis % 2 == 0 ? 1 : 0;
      if (actual->encoding && actual->encoding->block_size > 0) actual->encoding.reset();
    }
    // Only the steps before the first activation can have been folded.
    ChannelMap map(output_channels(ours, expected->shape));
    for (const Node* step : steps) {
      const bool has_constant =
          reference_->topology().is_constant(step->input(0)) || reference_->topology().is_constant(step->input(1));
      if (is(step, trait::activation) || !has_constant) break;
      if (!map.append(*step, reference_->constants())) return;
      folded_.push_back(step->name);
    }
    const bool rescaled = std::ranges::any_of(map.gain, [](double gain) { return gain != 1; });
    // A product may carry a folded factor as an attribute instead.
    const bool in_alpha = theirs_->get("alpha", 1.0F) != ours.get("alpha", 1.0F);
    add(ours, 1, ours.input(1),
        rescaled && !in_alpha ? scale_output_channels(ours, expected->values(), map.gain) : expected->values(),
        *actual);
    if (is(theirs_, trait::takes_bias)) pair_bias(ours, map);
  }

  void pair_bias(const Node& ours, const ChannelMap& map) {
    const std::optional<Weight> own = read_weight(*reference_, ours, 2);
    const std::optional<Weight> actual = read_weight(*target_, *theirs_, 2);
    if (!actual) return;
    const Tensor bias = own ? own->values() : Tensor();
    if (own && folded_.empty()) return add(ours, 2, ours.input(2), bias, *actual);
    if (own && bias.size() != map.offset.size()) return;
    std::vector<float> expected;
    for (size_t c = 0; c < map.offset.size(); ++c) {
      expected.push_back(static_cast<float>(map.offset[c] + (own ? bias.values<float>()[c] * map.gain[c] : 0)));
    }
    add(ours, 2, ours.input(2), Tensor::from({std::ssize(expected)}, expected), *actual);
  }

  const LogicalGraph* reference_;
  const LogicalGraph* target_;
  const Node* theirs_;
  std::vector<const Node*> group_;
  std::string tensor_;
  std::vector<WeightPair>* pairs_;
  std::vector<std::string> folded_;
};

// What the target multiplies a product's input by in steps that the reference lacks, as SmoothQuant does.
std::optional<std::vector<double>> own_input_gains(const LogicalGraph& target, const Node& product, size_t channels,
                                                   const NameSet& partners) {
  ChannelMap map(channels);
  bool found = false;
  for (std::string tensor = product.input(0); !partners.contains(tensor);) {
    const Node* step = target.topology().producer(tensor);
    if (is(step, trait::encodes | trait::decodes | trait::casts | trait::passes) ||
        (is(step, trait::encodes_dynamically) && !is(step, trait::holds_codes))) {
      tensor = step->input(0);
    } else if (step != nullptr && is(kind_of(*step, true), trait::multiplies) &&
               map.append(*step, target.constants())) {
      tensor = step->input(target.topology().is_constant(step->input(0)) ? 1 : 0);
      found = true;
    } else {
      break;
    }
  }
  return found && std::ranges::count(map.gain, 0.0) == 0 ? std::optional(map.gain) : std::nullopt;
}

// The first paired tensor at or after `tensor`, along a chain without branches.
std::string paired_end(const Topology& topology, const NameSet& paired, const std::string& tensor) {
  for (std::string name = tensor;;) {
    if (paired.contains(name)) return name;
    const Node* next = topology.sole_consumer(name);
    if (next == nullptr) return tensor;
    name = next->outputs.front();
  }
}

}  // namespace
}  // namespace structure

void for_each_weight(const std::vector<WeightPair>& weights, const std::function<void(size_t)>& visit) {
  std::map<int, std::vector<size_t>> by_threads;
  for (size_t i = 0; i < weights.size(); ++i) by_threads[affordable_threads(weights[i].working_bytes())].push_back(i);
  for (const auto& [threads, places] : by_threads)
    with_threads(threads, [&] { parallel_for(places.size(), [&](size_t i) { visit(places[i]); }); });
}

std::vector<WeightPair> pair_weights(const Graph& reference, const Graph& target, const Alignment& alignment,
                                     const TensorMap& target_constants) {
  const TensorMap no_sample;
  const structure::LogicalGraph ours(reference, no_sample);
  const structure::LogicalGraph theirs(target, no_sample, target_constants);
  std::unordered_map<std::string, const Node*> their_nodes;
  for (const Node& node : target.nodes) their_nodes[node.name] = &node;
  NameSet paired;
  NameSet partners;
  std::unordered_map<std::string, std::optional<Rescaling>> rescalings;
  for (const Pair& pair : alignment.pairs) {
    paired.insert(pair.reference);
    partners.insert(pair.target);
    rescalings[pair.reference] = pair.rescaling;
  }

  std::vector<std::string> order;
  std::unordered_map<std::string, std::vector<const Node*>> groups;
  for (const Node& node : reference.nodes) {
    const auto host = alignment.nodes.find(node.name);
    if (host == alignment.nodes.end() || !their_nodes.contains(host->second)) continue;
    if (!groups.contains(host->second)) order.push_back(host->second);
    groups[host->second].push_back(&node);
  }
  const auto rescaling_of = [&](const std::string& tensor) { return rescalings[tensor]; };
  std::vector<WeightPair> pairs;
  for (const std::string& name : order) {
    const std::vector<const Node*>& group = groups.at(name);
    const Node& their_node = *their_nodes.at(name);
    const std::string end = structure::paired_end(ours.topology(), paired, group.back()->outputs.front());
    std::vector<WeightPair> found;
    structure::LayerWeights(ours, theirs, their_node, group, end, found).pair();
    if (found.empty()) continue;
    const Node& node = **std::ranges::find(group, found.front().node, &Node::name);
    if (is(node, trait::scales_channels)) structure::apply_restated_statistics(found, node, their_node);
    structure::LayerRescalings layer{rescaling_of(node.input(0)), rescaling_of(end)};
    if (is(node, trait::product) && found.front().slot == 1 && !layer.input) {
      const size_t channels = input_channels(node, found.front().expected.shape());
      // A scaling that the reference has too lies before the paired input.
      const auto gains = paired.contains(node.input(0))
                             ? structure::own_input_gains(theirs, their_node, channels, partners)
                             : std::nullopt;
      const Node* decoder = theirs.topology().producer(their_node.input(0));
      if (gains) layer = {Rescaling{.gain = *gains, .offset = std::vector<double>(channels)}, layer.output, true};
      if (gains && is(decoder, trait::decodes)) layer.encoding = structure::encoding_of(theirs, *decoder);
    }
    for (WeightPair& pair : found) {
      if (structure::apply_rescalings(pair, node, layer)) pairs.push_back(std::move(pair));
    }
  }
  return pairs;
}

}  // namespace layerscope
