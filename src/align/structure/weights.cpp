#include <algorithm>
#include <cmath>

#include "align/alignment.h"
#include "align/structure/storage.h"
#include "runtime/exact.h"
#include "tensor/convert.h"

namespace layerscope {
namespace structure {
namespace {

struct Weight {
  std::string name;  // As in the user's file.
  Tensor values;     // float32.
  std::optional<Encoding> encoding;
};

// What folded steps do to each output channel: y = gain x + offset.
struct ChannelMap {
  std::vector<double> gain;
  std::vector<double> offset;
};

bool is_product(const Node& node) { return node.op.ends_with("Gemm") || node.op.find("MatMul") != std::string::npos; }
bool is_convolution(const Node& node) { return node.op.find("Conv") != std::string::npos; }
bool transposes_weights(const Node& node) { return node.get<int64_t>("transB", 0) != 0; }

// The constant scale of an integer operator's weights, which may sit in a Mul after its sums.
const Tensor* integer_weight_scale(const LogicalGraph& graph, const Node& node) {
  if (node.op == "DynamicQuantizeMatMul") return graph.constant(node.input(2));
  if (node.op == "MatMulIntegerToFloat") return graph.constant(node.input(3));
  const Node* cast = graph.topology().sole_consumer(node.outputs.front());
  const Node* rescale = cast == nullptr ? nullptr : graph.topology().sole_consumer(cast->outputs.front());
  if (rescale == nullptr || rescale->op != "Mul") return nullptr;
  for (const std::string& input : rescale->inputs) {
    const Node* scales = graph.topology().producer(input);
    if (scales == nullptr || scales->op != "Mul") continue;
    for (const std::string& factor : scales->inputs) {
      if (const Tensor* scale = graph.constant(factor)) return scale;
    }
  }
  return nullptr;
}

std::optional<Encoding> encoding_of_integer_operand(const LogicalGraph& graph, const Node& node, size_t slot) {
  if (!is_product(node) && !is_convolution(node)) return encoding_of_codes(graph, node.input(slot));
  const Tensor* scale = slot == 1 && node.op != "MatMulNBits" ? integer_weight_scale(graph, node) : nullptr;
  if (scale == nullptr) return std::nullopt;
  const Tensor* zero_point = graph.constant(node.input(node.op == "MatMulIntegerToFloat" ? 5 : 3));
  return Encoding{.dtype = graph.constant(node.input(slot))->dtype(),
                  .scale = to_doubles(*scale),
                  .zero_point = zero_point != nullptr ? to_int64s(*zero_point) : std::vector<int64_t>(),
                  .axis = is_convolution(node) ? 0 : -1};
}

std::optional<Weight> read_weight(const LogicalGraph& graph, const Node& node, size_t slot) {
  const Tensor* value = graph.constant(node.input(slot));
  if (value == nullptr || !value->is_numeric()) return std::nullopt;
  Weight weight{.name = node.input(slot)};
  if (is_float(value->dtype())) {
    weight.values = convert(*value, DType::f32);
    const Node* producer = graph.topology().producer(weight.name);
    for (; producer != nullptr && (producer->op == "Cast" || producer->op == "Identity");
         producer = graph.topology().producer(weight.name)) {
      weight.name = producer->input(0);
    }
    if (producer != nullptr && producer->op == "DequantizeLinear") {
      weight.name = producer->input(0);
      weight.encoding = encoding_of(graph, *producer);
    } else if (graph.constant(weight.name)->dtype() == DType::f16) {
      weight.encoding = Encoding{.dtype = DType::f16};
    }
    return weight;
  }
  if (bit_width(value->dtype()) > 16) return std::nullopt;
  weight.encoding = encoding_of_integer_operand(graph, node, slot);
  if (!weight.encoding) return std::nullopt;
  weight.values = dequantize(*value, *weight.encoding);
  weight.name = name_in_file(weight.name);
  return weight;
}

// Empty if a step is not a constant for each channel.
std::optional<ChannelMap> compose(const LogicalGraph& graph, const std::vector<const Node*>& steps, size_t channels) {
  ChannelMap map{std::vector<double>(channels, 1), std::vector<double>(channels, 0)};
  for (const Node* step : steps) {
    std::vector<std::vector<double>> operands;
    for (const std::string& name : step->inputs) {
      const Tensor* constant = graph.constant(name);
      if (constant == nullptr) continue;
      if (constant->size() != 1 && constant->size() != channels) return std::nullopt;
      operands.push_back(to_doubles(*constant));
      operands.back().resize(channels, operands.back().front());
    }
    const std::string& op = step->op;
    if (operands.size() != (op == "BatchNormalization" ? 4 : 1)) return std::nullopt;
    for (size_t c = 0; c < channels; ++c) {
      const double first = operands[0][c];
      double gain = op == "Mul" ? first : op == "Div" ? 1 / first : 1;
      double offset = op == "Add" ? first : op == "Sub" ? -first : 0;
      if (op == "BatchNormalization") {
        gain = first / std::sqrt(operands[3][c] + step->get("epsilon", 1e-5F));
        offset = operands[1][c] - operands[2][c] * gain;
      }
      map.gain[c] *= gain;
      map.offset[c] = map.offset[c] * gain + offset;
    }
  }
  return map;
}

Tensor scaled_along(const Tensor& tensor, int64_t axis, const std::vector<double>& gain) {
  const AxisSplit split = split_at(tensor.shape(), axis);
  Tensor scaled = tensor.clone();
  const std::span<float> values = scaled.mutable_values<float>();
  for (int64_t row = 0; row < split.outer * split.size; ++row) {
    const auto factor = static_cast<float>(gain[row % split.size]);
    for (float& value : values.subspan(row * split.inner, split.inner)) value *= factor;
  }
  return scaled;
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
    const auto has_weights = [](const Node* node) { return is_product(*node) || is_convolution(*node); };
    if (const auto layer = std::ranges::find_if(group_, has_weights); layer != group_.end() && has_weights(theirs_)) {
      pair_layer(**layer, {layer + 1, group_.end()});
    } else if (const auto same = std::ranges::find(group_, theirs_->op, &Node::op); same != group_.end()) {
      // A Resize's scales are no weights, and change places with the layout.
      const size_t slots = theirs_->op == "Resize" || theirs_->op == "Upsample" ? 1 : (*same)->inputs.size();
      for (size_t slot = 0; slot < slots; ++slot) pair_slot(**same, slot);
    }
  }

 private:
  void add(const Node& ours, size_t slot, const std::string& name, const Tensor& expected, const Weight& actual) {
    if (expected.size() != actual.values.size() || expected.size() == 0) return;
    const bool keeps_axes = expected.shape() == actual.values.shape();
    const bool has_axis = actual.encoding && actual.encoding->scale.size() > 1;
    pairs_->push_back({name, actual.name, ours.name, slot, tensor_, folded_, expected,
                       actual.values.reshaped(expected.shape()),
                       keeps_axes || !has_axis ? actual.encoding : std::nullopt});
  }

  void pair_slot(const Node& ours, size_t slot) {
    const std::optional<Weight> expected = read_weight(*reference_, ours, slot);
    std::optional<Weight> actual = read_weight(*target_, *theirs_, slot);
    if (!actual && slot < 2 && (ours.op == "Add" || ours.op == "Mul"))
      actual = read_weight(*target_, *theirs_, 1 - slot);
    if (expected && actual) add(ours, slot, ours.input(slot), expected->values, *actual);
  }

  void pair_layer(const Node& ours, std::vector<const Node*> steps) {
    pair_slot(ours, 0);
    const std::optional<Weight> expected = read_weight(*reference_, ours, 1);
    std::optional<Weight> actual = read_weight(*target_, *theirs_, 1);
    if (!expected || !actual || expected->values.shape().size() < 2) return;
    if (transposes_weights(ours) != transposes_weights(*theirs_) && actual->values.shape().size() == 2) {
      actual->values = transpose(actual->values, {1, 0});
      if (actual->encoding) actual->encoding->axis = actual->encoding->axis % 2 == 0 ? 1 : 0;
      if (actual->encoding && actual->encoding->block_size > 0) actual->encoding.reset();
    }
    const int64_t axis = ours.op == "ConvTranspose" ? 1 : is_convolution(ours) || transposes_weights(ours) ? 0 : -1;
    // Only the steps before the first activation can have been folded.
    const auto is_linear = [&](const Node* step) {
      return step->op == "BatchNormalization" ||
             (step->inputs.size() == 2 && step->op != "PRelu" && step->op != "Clip" &&
              (reference_->topology().is_constant(step->input(0)) ||
               reference_->topology().is_constant(step->input(1))));
    };
    steps.erase(std::ranges::find_if_not(steps, is_linear), steps.end());
    const size_t channels = split_at(expected->values.shape(), axis).size;
    const std::optional<ChannelMap> map = compose(*reference_, steps, channels);
    if (!map) return;
    for (const Node* step : steps) folded_.push_back(step->name);
    const bool rescaled = std::ranges::any_of(map->gain, [](double gain) { return gain != 1; });
    // A product may carry a folded factor as an attribute instead.
    const bool in_alpha = theirs_->get("alpha", 1.0F) != ours.get("alpha", 1.0F);
    add(ours, 1, ours.input(1),
        rescaled && !in_alpha ? scaled_along(expected->values, axis, map->gain) : expected->values, *actual);
    if (!accumulates_integers(*theirs_) && theirs_->op.find("MatMul") == std::string::npos) pair_bias(ours, *map);
  }

  void pair_bias(const Node& ours, const ChannelMap& map) {
    const std::optional<Weight> own = read_weight(*reference_, ours, 2);
    const std::optional<Weight> actual = read_weight(*target_, *theirs_, 2);
    if (!actual) return;
    if (own && folded_.empty()) return add(ours, 2, ours.input(2), own->values, *actual);
    if (own && own->values.size() != map.offset.size()) return;
    std::vector<float> expected;
    for (size_t c = 0; c < map.offset.size(); ++c) {
      expected.push_back(static_cast<float>(map.offset[c] + (own ? own->values.values<float>()[c] * map.gain[c] : 0)));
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

std::vector<WeightPair> pair_weights(const Graph& reference, const Graph& target, const Alignment& alignment,
                                     const TensorMap& target_constants) {
  const TensorMap no_sample;
  const structure::LogicalGraph ours(reference, no_sample);
  const structure::LogicalGraph theirs(target, no_sample, target_constants);
  std::unordered_map<std::string, const Node*> their_nodes;
  for (const Node& node : target.nodes) their_nodes[node.name] = &node;
  NameSet paired;
  for (const Pair& pair : alignment.pairs) paired.insert(pair.reference);

  std::vector<std::string> order;
  std::unordered_map<std::string, std::vector<const Node*>> groups;
  for (const Node& node : reference.nodes) {
    const auto host = alignment.nodes.find(node.name);
    if (host == alignment.nodes.end() || !their_nodes.contains(host->second)) continue;
    if (!groups.contains(host->second)) order.push_back(host->second);
    groups[host->second].push_back(&node);
  }
  std::vector<WeightPair> pairs;
  for (const std::string& name : order) {
    const std::vector<const Node*>& group = groups.at(name);
    structure::LayerWeights(ours, theirs, *their_nodes.at(name), group,
                            structure::paired_end(ours.topology(), paired, group.back()->outputs.front()), pairs)
        .pair();
  }
  return pairs;
}

}  // namespace layerscope
