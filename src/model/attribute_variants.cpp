#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "model/edits.h"
#include "model/variants.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// ONNX's schemas give these only in prose. A value that an operator does not take fails to load, and is skipped.
std::vector<std::string> choices_of(const Node& node, const std::string& attribute) {
  static const std::map<std::string, std::vector<std::string>> choices = {
      {"coordinate_transformation_mode",
       {"half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
        "output_half_pixel"}},
      {"nearest_mode", {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}},
      {"padding_mode", {"zeros", "border", "reflection"}},
      {"approximate", {"none", "tanh"}},
      {"direction", {"forward", "reverse", "LEFT", "RIGHT"}},
      {"reduction", {"none", "add", "mul", "max", "min"}},
      {"Resize mode", {"nearest", "linear", "cubic"}},
      {"Upsample mode", {"nearest", "linear"}},
      {"GridSample mode", {"nearest", "linear", "cubic", "bilinear", "bicubic"}},
      {"Pad mode", {"constant", "reflect", "edge", "wrap"}},
      {"DepthToSpace mode", {"DCR", "CRD"}},
      {"RoiAlign mode", {"avg", "max"}},
  };
  const auto found = choices.find(attribute == "mode" ? node.op + " mode" : attribute);
  return found == choices.end() ? std::vector<std::string>() : found->second;
}

std::string spelled(const std::optional<Attribute>& value) {
  if (!value) return "its default";
  if (const auto* text = std::get_if<std::string>(&*value)) return *text;
  if (const auto* number = std::get_if<int64_t>(&*value)) return std::to_string(*number);
  if (const auto* number = std::get_if<float>(&*value)) return fmt::format("{:.4g}", *number);
  if (const auto* list = std::get_if<std::vector<int64_t>>(&*value)) return fmt::format("{}", *list);
  if (const auto* list = std::get_if<std::vector<float>>(&*value)) return fmt::format("{}", *list);
  const auto* texts = std::get_if<std::vector<std::string>>(&*value);
  return texts != nullptr ? fmt::format("{}", fmt::join(*texts, ", ")) : "another value";
}

std::optional<Attribute> value_of(const Node& node, const AttributeSpec& spec) {
  return node.attributes.contains(spec.name) ? node.attributes.at(spec.name) : spec.fallback;
}

// Empty if the node has all these values already.
std::optional<Variant> setting(const Node& node, const NodeContext& context,
                               const std::map<std::string, Attribute>& values) {
  std::vector<std::string> found;
  std::vector<std::string> asked;
  for (const AttributeSpec& spec : context.attributes) {
    const std::string old = spelled(value_of(node, spec));
    if (!values.contains(spec.name) || spelled(values.at(spec.name)) == old) continue;
    found.push_back(fmt::format("{} = {}", spec.name, spelled(values.at(spec.name))));
    asked.push_back(old);
  }
  if (found.empty()) return std::nullopt;
  return Variant{.does = fmt::format("runs the {} with {}", node.op, fmt::join(found, " and ")),
                 .asked = fmt::format("{}", fmt::join(asked, " and ")),
                 .edit = [values](Graph&, Node& edited, double) {
                   for (const auto& [name, value] : values) edited.attributes[name] = value;
                 }};
}

std::vector<Attribute> other_values(const Node& node, const AttributeSpec& spec, int64_t rank) {
  std::vector<Attribute> values;
  for (const std::string& choice : choices_of(node, spec.name)) values.emplace_back(choice);
  const std::optional<Attribute> now = value_of(node, spec);
  const auto* number = now ? std::get_if<int64_t>(&*now) : nullptr;
  if (spec.name == "axis" || (spec.name == "axes" && now)) {
    for (int64_t axis = 0; axis < rank; ++axis)
      values.push_back(spec.name == "axis" ? Attribute(axis) : Attribute(Shape{axis}));
  } else if (number != nullptr && (*number == 0 || *number == 1) && spec.name != "group" &&
             spec.name != "training_mode") {
    values.emplace_back(1 - *number);
  } else if (spec.name == "perm" && now && rank <= 4) {
    Permutation order = std::get<Permutation>(*now);
    std::ranges::sort(order);
    do values.emplace_back(order);
    while (std::ranges::next_permutation(order).found);
  }
  return values;
}

// Small numbers guard divisions, and differ by powers of ten.
std::vector<double> starts_around(double value, double fallback) {
  if (std::abs(value) <= 1e-2) return {0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1};
  return {value, fallback};
}

void add_scalar_inputs(const Node& node, const NodeContext& context, std::vector<Variant>& variants) {
  for (size_t slot = 0; slot < node.inputs.size() && is(node, trait::pointwise | trait::pads); ++slot) {
    const Tensor* constant = context.graph.find_constant(node.input(slot));
    if (constant == nullptr || constant->size() != 1 || !is_float(constant->dtype())) continue;
    const double value = to_doubles(*constant)[0];
    const bool guards = is(node, trait::adds) && value > 0 && value <= 1e-2;
    const char* role = guards                    ? "epsilon"
                       : is(node, trait::clamps) ? (slot == 1 ? "lower bound" : "upper bound")
                                                 : "constant";
    variants.push_back({.does = fmt::format("takes the {} of the {} as", role, node.op),
                        .asked = fmt::format("{:.4g}", value),
                        .edit =
                            [slot, like = *constant](Graph& graph, Node& edited, double number) {
                              NameMaker names(graph);
                              set_input(graph, names, edited, slot, "number",
                                        convert(Tensor::from<double>(like.shape(), {number}), like.dtype()));
                            },
                        .starts = is(node, trait::clamps) ? std::vector{value - 1, value / 2, value + 1}
                                                          : starts_around(value, value)});
  }
}

}  // namespace

std::vector<Variant> attribute_variants(const Node& node, const NodeContext& context) {
  std::vector<Variant> variants;
  const auto add = [&](const std::map<std::string, Attribute>& values) {
    if (std::optional<Variant> variant = setting(node, context, values)) variants.push_back(std::move(*variant));
  };
  for (const AttributeSpec& spec : context.attributes) {
    for (const Attribute& value : other_values(node, spec, context.rank)) add({{spec.name, value}});
    const std::optional<Attribute> now = value_of(node, spec);
    const auto* number = now ? std::get_if<float>(&*now) : nullptr;
    if (number == nullptr || spec.name == "momentum" || spec.name == "extrapolation_value") continue;
    variants.push_back(
        {.does = fmt::format("runs the {} with {} =", node.op, spec.name),
         .asked = spelled(now),
         .edit = [name = spec.name](Graph&, Node& edited,
                                    double value) { edited.attributes[name] = static_cast<float>(value); },
         .starts = starts_around(*number, spec.fallback ? std::get<float>(*spec.fallback) : *number)});
  }
  // Which pixel a Resize takes follows from its coordinates and its other modes together.
  for (const std::string& coordinates :
       is(node, trait::resamples) ? choices_of(node, "coordinate_transformation_mode") : std::vector<std::string>()) {
    const bool nearest = node.get<std::string>("mode", "nearest") == "nearest";
    for (const std::string& rounding : nearest ? choices_of(node, "nearest_mode") : std::vector<std::string>()) {
      add({{"coordinate_transformation_mode", coordinates}, {"nearest_mode", rounding}});
    }
    add({{"coordinate_transformation_mode", coordinates}, {"mode", std::string(nearest ? "linear" : "nearest")}});
  }
  if (node.op == "Softmax" || node.op == "LogSoftmax" || node.op == "Hardmax") {
    constexpr int64_t first_with_one_axis = 13;
    const bool is_old = context.graph.opset() < first_with_one_axis;
    const char* alone = "its axis alone";
    const char* together = "its axis and all later ones together";
    variants.push_back({.does = fmt::format("runs the {} over {}, as {} opset 13", node.op, is_old ? alone : together,
                                            is_old ? "from" : "before"),
                        .asked = is_old ? together : alone,
                        .edit = [is_old](Graph& graph, Node& edited, double) {
                          edited.attributes.try_emplace("axis", int64_t{is_old ? 1 : -1});
                          graph.opsets[""] = first_with_one_axis - (is_old ? 0 : 1);
                        }});
  }
  add_scalar_inputs(node, context, variants);
  return variants;
}

std::optional<Variant> with_attributes_of(const Node& other, const Node& node, const NodeContext& context) {
  if (other.op != node.op) return std::nullopt;
  std::map<std::string, Attribute> values;
  for (const AttributeSpec& spec : context.attributes) {
    if (const std::optional<Attribute> value = value_of(other, spec)) values[spec.name] = *value;
  }
  return setting(node, context, values);
}

}  // namespace layerscope
