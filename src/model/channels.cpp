#include "model/channels.h"

#include <algorithm>

#include <cmath>
#include <ranges>
#include "model/topology.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// The groups of a convolution lie along the first axis of its weights, and each has its own channels along the second.
Tensor scaled_along(const Tensor& weights, int64_t axis, int64_t groups, const std::vector<double>& gain) {
  const auto [outer, size, inner] = split_at(weights.shape(), axis);
  Tensor scaled = weights.clone();
  const std::span<float> values = scaled.mutable_values<float>();
  for (int64_t row = 0; row < outer * size; ++row) {
    const double factor = gain.size() == 1 ? gain[0] : gain.at(row / size / (outer / groups) * size + row % size);
    for (float& value : values.subspan(row * inner, inner)) value = static_cast<float>(value * factor);
  }
  return scaled;
}

std::pair<int64_t, int64_t> input_axis_and_groups(const Node& product) {
  if (!is(product, trait::convolves)) return {transposes_weights(product) ? -1 : -2, 1};
  return product.op == "ConvTranspose" ? std::pair<int64_t, int64_t>(0, 1)
                                       : std::pair<int64_t, int64_t>(1, product.get<int64_t>("group", 1));
}

// Where an axis of a node's input lies in its result, if it is still whole there.
std::optional<int64_t> carried_axis(const Node& node, const Shape& from, int64_t axis, const Shape& to) {
  if (is(node, trait::reshapes)) {
    if (!is_fixed(from) || !is_fixed(to) || from[axis] == 1) return std::nullopt;
    for (int64_t place = 0; place < std::ssize(to); ++place) {
      if (to[place] == from[axis] && split_at(to, place).outer == split_at(from, axis).outer) return place;
    }
    return std::nullopt;
  }
  if (from.size() != to.size()) return std::nullopt;
  const auto order = node.get<Permutation>("perm", {});
  const auto moved = std::ranges::find(order, axis);
  return moved != order.end() ? moved - order.begin() : axis;
}

}  // namespace

std::map<std::string, int64_t> channel_axes(const Graph& graph, const ValueInfos& values) {
  const Topology topology(graph);
  const auto shape_of = [&](const std::string& name) {
    const auto found = values.find(name);
    return found != values.end() ? found->second.shape.value_or(Shape()) : Shape();
  };
  std::map<std::string, int64_t> axes;
  NameSet guessed;  // Only their rank speaks for the axis.
  const auto assign = [&](const std::string& name, const Node* producer) {
    const Shape shape = shape_of(name);
    const int64_t rank = std::ssize(shape);
    if (rank < 2) return;
    const bool read_by_convolution = std::ranges::any_of(
        topology.consumers(name), [](const Node* reader) { return is(reader, trait::channels_first); });
    if (is(producer, trait::channels_first) || read_by_convolution) {
      axes[name] = 1;
      return;
    }
    if (is(producer, trait::channels_last)) {
      axes[name] = rank - 1;
      return;
    }
    axes[name] = rank >= 4 ? 1 : rank - 1;
    guessed.insert(name);
    if (producer == nullptr) return;
    const size_t sources = is(producer, trait::joins | trait::pointwise) ? producer->inputs.size() : 1;
    for (size_t slot = 0; slot < sources && guessed.contains(name); ++slot) {
      const std::string& source = producer->input(slot);
      const bool is_guess = guessed.contains(source);
      if (!axes.contains(source) || (is_guess && (slot > 0 || is(producer, trait::reshapes)))) continue;
      const std::optional<int64_t> axis = carried_axis(*producer, shape_of(source), axes.at(source), shape);
      if (axis) axes[name] = *axis;
      if (axis && !is_guess) guessed.erase(name);
    }
  };
  for (const ValueInfo& input : graph.inputs) assign(input.name, nullptr);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) assign(output, &node);
  }
  // What is joined to, or added to, a tensor with known channels has its own in the same place.
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (!is(node, trait::joins | trait::pointwise | trait::reads_part) || node.outputs.empty()) continue;
    const std::string& result = node.outputs.front();
    if (!axes.contains(result) || guessed.contains(result)) continue;
    for (const std::string& input : node.inputs) {
      if (shape_of(input).size() == shape_of(result).size() && guessed.erase(input) > 0) axes[input] = axes.at(result);
    }
  }
  return axes;
}

bool transposes_weights(const Node& product) { return product.get<int64_t>("transB", 0) != 0; }

std::optional<int64_t> weight_axis(const Node& node, size_t slot, const Shape& shape) {
  if (shape.size() < 2) return std::nullopt;
  if (is(node, trait::recurrent)) return 1;
  if (slot != 1 || !is(node, trait::product)) return std::nullopt;
  if (node.op == "ConvTranspose") return shape[1] == 1 && node.get<int64_t>("group", 1) == shape[0] ? 0 : 1;
  return is(node, trait::convolves) || transposes_weights(node) ? 0 : std::ssize(shape) - 1;
}

int64_t output_channels(const Node& product, const Shape& weights) {
  if (product.op == "ConvTranspose") return weights.at(1) * product.get<int64_t>("group", 1);
  return weights.at(weight_axis(product, 1, weights).value_or(0));
}

int64_t input_channels(const Node& product, const Shape& weights) {
  const auto [axis, groups] = input_axis_and_groups(product);
  return split_at(weights, axis).size * groups;
}

bool ChannelMap::append(const Node& step, const Constants& constants) {
  std::vector<std::vector<double>> operands;
  for (const std::string& name : step.inputs) {
    const Tensor* constant = constants(name);
    if (constant == nullptr) continue;
    if (constant->size() != 1 && constant->size() != gain.size()) return false;
    operands.push_back(to_doubles(*constant));
    operands.back().resize(gain.size(), operands.back().front());
  }
  const bool normalizes = is(step, trait::scales_channels);
  const std::string kind = kind_of(step, constants(step.input(1)) != nullptr);
  if (normalizes ? operands.size() != 4 : operands.size() != 1 || !is(kind, trait::adds | trait::multiplies))
    return false;
  for (size_t c = 0; c < gain.size(); ++c) {
    const double first = operands[0][c];
    double factor = step.op == "Mul" ? first : step.op == "Div" ? 1 / first : 1;
    double shift = is(step, trait::adds) ? first : step.op == "Sub" ? -first : 0;
    if (normalizes) {
      factor = first / std::sqrt(operands[3][c] + step.get("epsilon", 1e-5F));
      shift = operands[1][c] - operands[2][c] * factor;
    }
    gain[c] *= factor;
    offset[c] = offset[c] * factor + shift;
  }
  return true;
}

Tensor scale_output_channels(const Node& product, const Tensor& weights, const std::vector<double>& gain) {
  if (product.op == "ConvTranspose") return scaled_along(weights, 1, product.get<int64_t>("group", 1), gain);
  return scaled_along(weights, weight_axis(product, 1, weights.shape()).value_or(0), 1, gain);
}

Tensor scale_input_channels(const Node& product, const Tensor& weights, const std::vector<double>& gain) {
  const auto [axis, groups] = input_axis_and_groups(product);
  return scaled_along(weights, axis, groups, gain);
}

}  // namespace layerscope
