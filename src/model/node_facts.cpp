#include "model/node_facts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "tensor/convert.h"

namespace layerscope {
namespace {

using Sizes = std::vector<int64_t>;
using Spelled = std::vector<std::string>;

template <typename Numbers>
Spelled spelled_each(const Numbers& numbers) {
  Spelled values;
  for (const auto number : numbers) values.push_back(fmt::format("{}", number));
  return values;
}

template <typename Number>
Spelled spelled_one(Number number) {
  return {fmt::format("{}", number)};
}

// Along one axis, a window is one row high.
Spelled spelled_window(Sizes sizes) {
  if (sizes.size() == 1) sizes.insert(sizes.begin(), 1);
  return sizes.empty() ? Spelled{} : Spelled{fmt::format("{}", fmt::join(sizes, "x"))};
}

struct NodeFacts {
  const Node& node;
  const ModelView& model;
  Shape in = model.shape(node.input(0));
  Shape out = node.outputs.empty() ? Shape() : model.shape(node.outputs[0]);

  std::vector<double> constant(size_t slot) const {
    const Tensor* value = model.graph().find_constant(node.input(slot));
    return value != nullptr && value->is_numeric() ? to_doubles(*value) : std::vector<double>{};
  }
  Sizes kernel() const {
    const Shape weights = is(node, trait::convolves) ? model.shape(node.input(1)) : Shape();
    return weights.size() > 2 ? Sizes(weights.begin() + 2, weights.end()) : node.get<Sizes>("kernel_shape", {});
  }
  Sizes strides() const { return node.get<Sizes>("strides", Sizes(kernel().size(), 1)); }

  // The axes that the node works along, where -1 is the last: those that it names, or else those whose size changes.
  Sizes axes() const {
    const int64_t rank = std::ssize(in);
    Sizes found;
    if (node.op == "Softmax" && model.graph().opset() < 13) {
      // It took all the axes from the named one on.
      const auto first = node.get<int64_t>("axis", 1);
      for (int64_t axis = first < 0 ? first + rank : first; axis < rank; ++axis) found.push_back(axis);
    } else if (node.op == "Softmax" || node.op == "LayerNormalization" || node.op == "TopK") {
      found = {node.get<int64_t>("axis", -1)};
    } else if (node.find<int64_t>("axis") != nullptr || is(node, trait::ranks) || node.op == "ScatterElements") {
      found = {node.get<int64_t>("axis", 0)};
    } else {
      for (int64_t axis = 0; axis < rank && in.size() == out.size(); ++axis) {
        if (in[axis] != out[axis]) found.push_back(axis);
      }
    }
    for (int64_t& axis : found) axis = axis < 0 ? axis : axis - rank;
    return rank == 0 ? Sizes() : found;
  }

  // How much the last two axes grow.
  std::vector<double> scales() const {
    if (in.size() < 2 || in.size() != out.size()) return {};
    const auto along = [&](size_t axis) { return static_cast<double>(out[axis]) / static_cast<double>(in[axis]); };
    return {along(in.size() - 2), along(in.size() - 1)};
  }
};

template <typename Numbers>
Spelled spread_of(const Numbers& numbers) {
  return numbers.empty() ? Spelled{} : spelled_one(std::ranges::max(numbers) - std::ranges::min(numbers));
}

Spelled largest_of(const Sizes& sizes) { return sizes.empty() ? Spelled{} : spelled_one(std::ranges::max(sizes)); }

Spelled pads_beyond_width(const NodeFacts& of) {
  const auto pads = of.node.get<Sizes>("pads", {});
  if (pads.size() < 2 || of.in.empty()) return {};
  return spelled_one(std::max(pads[pads.size() / 2 - 1], pads.back()) - of.in.back());
}

Spelled last_axis_goes_to(const NodeFacts& of) {
  const auto order = of.node.get<Sizes>("perm", {});
  if (order.empty()) return spelled_one(-std::ssize(of.in));
  return spelled_one(std::ranges::find(order, std::ssize(order) - 1) - order.end());
}

Spelled clamp_end(const NodeFacts& of, double Bounds::* end) {
  const std::optional<Bounds> bounds = clamp_bounds(&of.node, constants_of(of.model.graph()));
  return bounds ? spelled_one((*bounds).*end) : Spelled{};
}

Spelled worded(const NodeFacts& of, const char* attribute, const char* usual) {
  return {of.node.get<std::string>(attribute, usual)};
}

const std::map<std::string, Spelled (*)(const NodeFacts&)>& node_fact_table() {
  using Of = const NodeFacts&;
  static const std::map<std::string, Spelled (*)(Of)> table = {
      {"kernel", [](Of of) { return spelled_window(of.kernel()); }},
      {"largest_kernel", [](Of of) { return largest_of(of.kernel()); }},
      {"largest_stride", [](Of of) { return largest_of(of.strides()); }},
      {"stride_difference", [](Of of) { return spread_of(of.strides()); }},
      {"depthwise",
       [](Of of) -> Spelled {
         const auto groups = of.node.get<int64_t>("group", 1);
         return {groups > 1 && of.in.size() > 1 && groups == of.in[1] ? "true" : "false"};
       }},
      {"pads_beyond_width", pads_beyond_width},
      {"plane",
       [](Of of) {
         return of.in.size() > 2 ? spelled_one(element_count(Shape(of.in.begin() + 2, of.in.end()))) : Spelled{};
       }},
      {"rank", [](Of of) { return of.in.empty() ? Spelled{} : spelled_one(of.in.size()); }},
      {"inputs", [](Of of) { return spelled_one(of.node.inputs.size()); }},
      {"outputs", [](Of of) { return spelled_one(of.node.outputs.size()); }},
      {"first_input_is_constant", [](Of of) { return spelled_one(of.model.is_static(of.node.input(0))); }},
      {"second_input_rank", [](Of of) { return spelled_one(of.model.shape(of.node.input(1)).size()); }},
      {"second_input_elements", [](Of of) { return spelled_one(of.model.elements(of.node.input(1))); }},
      {"axes", [](Of of) { return spelled_each(of.axes()); }},
      {"last_axis_goes_to", last_axis_goes_to},
      {"scales", [](Of of) { return spelled_each(of.scales()); }},
      {"scale_difference", [](Of of) { return spread_of(of.scales()); }},
      {"mode", [](Of of) { return worded(of, "mode", is(of.node, trait::pads) ? "constant" : "nearest"); }},
      {"nearest_mode",
       [](Of of) {
         return worded(of, "nearest_mode", of.model.graph().opset() < 11 ? "floor" : "round_prefer_floor");
       }},
      {"coordinates",
       [](Of of) {
         return worded(of, "coordinate_transformation_mode",
                       of.model.graph().opset() < 11 ? "asymmetric" : "half_pixel");
       }},
      {"steps", [](Of of) { return spelled_each(of.constant(4)); }},
      {"pad_value",
       [](Of of) {
         return of.node.input(2).empty() ? spelled_one(of.node.get<float>("value", 0)) : spelled_each(of.constant(2));
       }},
      {"low", [](Of of) { return clamp_end(of, &Bounds::low); }},
      {"high", [](Of of) { return clamp_end(of, &Bounds::high); }},
  };
  return table;
}

}  // namespace

std::vector<std::string> node_fact_names() {
  std::vector<std::string> names;
  for (const auto& [name, read] : node_fact_table()) names.push_back(name);
  return names;
}

std::vector<std::string> node_fact(const std::string& name, const Node& node, const ModelView& model) {
  return node_fact_table().at(name)({node, model});
}

}  // namespace layerscope
