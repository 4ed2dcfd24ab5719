#include "model/channels.h"

#include <algorithm>

#include <cmath>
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

}  // namespace

std::map<std::string, int64_t> channel_axes(const Graph& graph, const ValueInfos& values) {
  std::map<std::string, int64_t> axes;
  const Topology topology(graph);
  const auto rank_of = [&](const std::string& name) {
    const auto found = values.find(name);
    return found != values.end() && found->second.shape ? std::ssize(*found->second.shape) : 0;
  };
  const auto assign = [&](const std::string& name, const Node* producer) {
    const int64_t rank = rank_of(name);
    if (rank < 2) return;

    const std::string source = producer != nullptr ? producer->input(0) : "";
    const bool read_by_convolution = std::ranges::any_of(
        topology.consumers(name), [](const Node* reader) { return is(reader, trait::channels_first); });
    int64_t& axis = axes[name] = rank >= 4 ? 1 : rank - 1;
    if (is(producer, trait::channels_first) || read_by_convolution) {
      axis = 1;
    } else if (is(producer, trait::channels_last)) {
      axis = rank - 1;
    } else if (axes.contains(source) && rank_of(source) == rank && !is(producer, trait::reshapes)) {
      const auto order = producer->get<Permutation>("perm", {});
      const auto moved = std::ranges::find(order, axes.at(source));
      axis = moved != order.end() ? moved - order.begin() : axes.at(source);
    }
  };
  for (const ValueInfo& input : graph.inputs) assign(input.name, nullptr);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) assign(output, &node);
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
