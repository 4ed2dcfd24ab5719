// Other forms of pools, of changes of layout, and of functions that accelerators know only in parts.

#include <algorithm>
#include <numbers>
#include <numeric>

#include <fmt/format.h>
#include "base/text.h"
#include "speed/rewrites/builder.h"

namespace layerscope::speed {
namespace {

using Words = std::optional<std::string>;

// The largest factor up to the square root, or the number itself if it is prime.
int64_t first_factor(int64_t size) {
  int64_t factor = size;
  for (int64_t tried = 2; tried * tried <= size; ++tried) factor = size % tried == 0 ? tried : factor;
  return factor;
}

bool is_plain_window(const Node& node) {
  return node.outputs.size() == 1 && node.get<int64_t>("ceil_mode", 0) == 0 &&
         std::ranges::max(node.get<Ints>("dilations", {1})) == 1 &&
         node.get<std::string>("auto_pad", "NOTSET") == "NOTSET";
}

// Windows that tile their input, of which a global pool has one.
Words tiles_in_two_steps(const Node& node, Builder& build) {
  const Value x = build.input(0);
  const bool is_global = is_among(node.op, "GlobalAveragePool GlobalMaxPool");
  if (x.shape.size() != 4 || (!is_global && !is_among(node.op, "AveragePool MaxPool"))) return std::nullopt;
  const Ints kernel = node.get<Ints>("kernel_shape", {x.shape[2], x.shape[3]});
  if (!is_global && (!is_plain_window(node) || node.get<Ints>("strides", {}) != kernel ||
                     std::ranges::max(node.get<Ints>("pads", {0})) > 0))
    return std::nullopt;
  const Ints first{first_factor(kernel[0]), first_factor(kernel[1])};
  const Ints second{kernel[0] / first[0], kernel[1] / first[1]};
  if (first == kernel && !is_global) return std::nullopt;
  const std::string op = replace_all(node.op, "Global", "");
  const Shape shape = build.model().shape(node.outputs[0]);
  Value result = build.add(op, {x.name}, shape, {{"kernel_shape", first}, {"strides", first}});
  if (first != kernel) result = build.add(op, {result.name}, shape, {{"kernel_shape", second}, {"strides", second}});
  build.finish(result);
  return fmt::format("Pools of {}x{} and {}x{}", first[0], first[1], second[0], second[1]);
}

Words maximum_as_chain(const Node& node, Builder& build) {
  const Ints kernel = node.get<Ints>("kernel_shape", {});
  if (node.op != "MaxPool" || kernel.size() != 2 || kernel[0] != kernel[1] || kernel[0] < 5 || kernel[0] % 2 == 0 ||
      !is_plain_window(node) || node.get<Ints>("pads", {}) != Ints(4, kernel[0] / 2))
    return std::nullopt;
  Value result = build.input(0);
  for (int64_t left = kernel[0] / 2; left > 0; --left) {
    const Ints strides = left == 1 ? node.get<Ints>("strides", {1, 1}) : Ints{1, 1};
    result = build.add("MaxPool", {result.name}, build.model().shape(node.outputs[0]),
                       {{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}, {"strides", strides}});
  }
  build.finish(result);
  return fmt::format("A chain of {} pools of 3x3", kernel[0] / 2);
}

Words line_as_plane(const Node& node, Builder& build) {
  const Value x = build.input(0);
  const bool convolves = is_among(node.op, "Conv ConvTranspose");
  if (x.shape.size() != 3 || node.outputs.size() != 1 || (convolves && build.weights(1) == nullptr) ||
      (!convolves && !is_among(node.op, "MaxPool AveragePool GlobalAveragePool GlobalMaxPool")))
    return std::nullopt;
  const auto with_height = [](const Shape& shape) { return Shape{shape[0], shape[1], 1, shape[2]}; };
  std::vector<std::string> inputs = node.inputs;
  inputs[0] = build.reshape(x, with_height(x.shape)).name;
  if (convolves) inputs[1] = build.constant(build.weights(1)->reshaped(with_height(build.weights(1)->shape())));
  Attributes attributes = node.attributes;
  for (auto& [name, attribute] : attributes) {
    Ints* list = std::get_if<Ints>(&attribute);
    if (list == nullptr) continue;
    *list =
        name == "pads" ? Ints{0, list->front(), 0, list->back()} : Ints{name == "output_padding" ? 0 : 1, list->back()};
  }
  build.finish(build.add(node.op, inputs, with_height(build.model().shape(node.outputs[0])), attributes));
  return "Two-dimensional";
}

Permutation order_of(const Node& node, size_t rank) {
  Ints reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Ints order = node.get("perm", reversed);
  return {order.begin(), order.end()};
}

// Also across a function of each element.
Words transposes_cancelled(const Node& node, Builder& build) {
  const Topology& topology = build.model().topology();
  const Node* between = topology.producer(node.input(0));
  if (!is(between, trait::activation) || between->inputs.size() != 1) between = nullptr;
  const Node* first = topology.producer(between != nullptr ? between->input(0) : node.input(0));
  if (node.op != "Transpose" || first == nullptr || first->op != "Transpose") return std::nullopt;
  Value result = build.value(first->input(0));
  if (between != nullptr) result = build.add(between->op, {result.name}, result.shape, between->attributes);
  const Permutation earlier = order_of(*first, result.shape.size());
  Ints order;
  for (const auto axis : order_of(node, earlier.size())) order.push_back(earlier[axis]);
  const bool cancel = std::ranges::is_sorted(order);
  if (!cancel) result = build.add("Transpose", {result.name}, build.model().shape(node.outputs[0]), {{"perm", order}});
  build.finish(result);
  return cancel ? "Cancelled against the Transpose before it" : "Joined with the Transpose before it";
}

// The Reshapes around it go too, so that no tensor of many axes is left.
Words transpose_of_few_axes(const Node& node, Builder& build) {
  const Topology& topology = build.model().topology();
  const Node* turn = node.op == "Reshape" ? topology.producer(node.input(0)) : &node;
  if (turn == nullptr || turn->op != "Transpose" || build.value(turn->input(0)).shape.size() <= 4) return std::nullopt;
  const Node* after = topology.sole_consumer(node.outputs[0]);
  if (turn == &node && after != nullptr && after->op == "Reshape") return std::nullopt;  // Its turn will come.
  Value x = build.value(turn->input(0));
  if (const Node* before = topology.producer(x.name); is(before, trait::reshapes))
    x = build.reshape(build.value(before->input(0)), x.shape);
  build.finish(build.transpose(x, order_of(*turn, x.shape.size())));
  return "Transposes of four axes";
}

Words softmax_along_last_axis(const Node& node, Builder& build) {
  const Value x = build.input(0);
  if (!is_among(node.op, "Softmax LogSoftmax") || x.shape.size() < 2) return std::nullopt;
  const auto [outer, size, inner] =
      split_at(x.shape, (node.get<int64_t>("axis", -1) + std::ssize(x.shape)) % std::ssize(x.shape));
  const Value turned = build.transpose(build.reshape(x, {1, outer, size, inner}), {0, 1, 3, 2});
  build.finish(build.transpose(build.add(node.op, {turned.name}, turned.shape, {{"axis", int64_t{3}}}), {0, 1, 3, 2}));
  return "Along the last of four axes";
}

Words spelled_out(const Node& node, Builder& build) {
  const Value x = build.input(0);
  if (node.op == "Reciprocal") {
    build.finish(build.add("Div", {build.number(1), x.name}, x.shape));
    return "A Div";
  }
  if (node.op != "Gelu") return std::nullopt;
  const bool by_tanh = node.get<std::string>("approximate", "none") == "tanh";
  Value curve;
  if (by_tanh) {
    const Value cube = build.apply("Mul", build.apply("Pow", x, build.number(3)), build.number(0.044715F));
    const float slope = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    curve = build.apply("Tanh", build.apply("Mul", build.apply("Add", x, cube.name), build.number(slope)));
  } else {
    curve = build.apply("Erf", build.apply("Div", x, build.number(std::numbers::sqrt2_v<float>)));
  }
  const Value doubled = build.apply("Mul", x, build.apply("Add", curve, build.number(1)).name);
  build.finish(build.apply("Mul", doubled, build.number(0.5F)));
  return by_tanh ? "Spelled out with Tanh" : "Spelled out with Erf";
}

}  // namespace

std::vector<Rule> layout_rules() {
  return {tiles_in_two_steps,    maximum_as_chain,        line_as_plane, transposes_cancelled,
          transpose_of_few_axes, softmax_along_last_axis, spelled_out};
}

}  // namespace layerscope::speed
