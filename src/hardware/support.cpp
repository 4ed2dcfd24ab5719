#include "hardware/support.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "model/node_facts.h"

namespace layerscope {
namespace {

using Refusal = std::optional<std::string>;

Refusal above_limit(const char* what, const std::vector<int64_t>& values, std::optional<int64_t> limit) {
  if (!limit || values.empty() || std::ranges::max(values) <= *limit) return std::nullopt;
  return fmt::format("its {} is {}, and the limit is {}", what, std::ranges::max(values), *limit);
}

std::vector<int64_t> kernel_sizes(const Node& node, const ModelView& model) {
  if (const auto* sizes = node.find<std::vector<int64_t>>("kernel_shape")) return *sizes;
  const Shape weights = model.shape(node.input(1));
  if (!is(node, trait::convolves) || weights.size() < 3) return {};
  return {weights.begin() + 2, weights.end()};
}

std::vector<std::string> spelled_values(const Attribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute)) return {*text};
  if (const auto* number = std::get_if<int64_t>(&attribute)) return {std::to_string(*number)};
  if (const auto* number = std::get_if<float>(&attribute)) return {fmt::format("{}", *number)};
  if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute)) return *texts;
  std::vector<std::string> values;
  if (const auto* numbers = std::get_if<std::vector<int64_t>>(&attribute)) {
    for (const int64_t number : *numbers) values.push_back(std::to_string(number));
  }
  return values;
}

Refusal refuse_attributes(const Node& node, const OperatorLimits& limits) {
  for (const auto& [name, allowed] : limits.allow) {
    const auto found = node.attributes.find(name);
    const bool is_set = found != node.attributes.end();
    // Only some exporters write out steps of 1.
    if (!is_set && name != "strides" && name != "dilations") continue;
    for (const std::string& value : is_set ? spelled_values(found->second) : std::vector<std::string>{"1"}) {
      if (std::ranges::find(allowed, value) != allowed.end()) continue;
      return fmt::format("{} is {}, and must be {}", name, value, join(allowed, " or "));
    }
  }
  return std::nullopt;
}

bool fits_condition(const std::string& value, std::string_view condition) {
  const std::optional<double> number = parse_double(value);
  return std::ranges::any_of(split_words(condition), [&](std::string_view word) {
    const std::string_view relation = word.substr(0, word.find_first_not_of("<>="));
    const std::optional<double> limit = parse_double(word.substr(relation.size()));
    if (!number || !limit) return value == word;
    if (*number == *limit) return relation.empty() || relation.ends_with('=');
    return relation.starts_with(*number < *limit ? '<' : '>');
  });
}

Refusal refuse_by_rules(const Node& node, const ModelView& model, const OperatorLimits& limits) {
  const auto holds = [&](const auto& condition) {
    const auto fits = [&](const std::string& value) { return fits_condition(value, condition.second); };
    return std::ranges::any_of(node_fact(condition.first, node, model), fits);
  };
  for (const auto& [name, rule] : limits.rules) {
    if (!std::ranges::all_of(rule.when, holds)) continue;
    for (const auto& [fact, condition] : rule.needs) {
      for (const std::string& value : node_fact(fact, node, model)) {
        if (!fits_condition(value, condition))
          return fmt::format("{} (its {}: {})", name, replace_all(fact, "_", " "), value);
      }
    }
  }
  return std::nullopt;
}

Refusal refuse_operands(const Node& node, const ModelView& model, const OperatorLimits& limits,
                        std::optional<int64_t> max_rank) {
  for (const int64_t slot : limits.constant_inputs) {
    const std::string& input = node.input(static_cast<size_t>(slot));
    if (!model.is_static(input)) return fmt::format("its input {} ('{}') must be constant", slot, input);
  }
  std::vector<std::string> tensors = model.data_inputs(node);
  tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  for (const std::string& tensor : tensors) {
    const DType dtype = model.dtype(tensor);
    if (is_float(dtype) && dtype != DType::f32) {
      return fmt::format("'{}' is {}, and only float32 is converted", tensor, to_string(dtype));
    }
    const Shape shape = model.shape(tensor);
    if (auto reason = above_limit("rank", {std::ssize(without_ones(shape))}, max_rank)) return reason;
    if (auto reason = above_limit("channel count", {shape.size() > 1 ? shape[1] : 0}, limits.max_channels)) {
      return reason;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> refusal(const Node& node, const ModelView& model, const DeviceProfile& profile) {
  if (!profile.accelerator) return fmt::format("{} has no accelerator", profile.name);
  if (const size_t nested = nested_node_count(node); nested > 0) {
    return fmt::format("{} is control flow, so the {} inside it stay in float", node.op, count_of(nested, "node"));
  }
  auto found = profile.operators.find(node.op);
  if (found == profile.operators.end()) found = profile.operators.find("*");
  if (found == profile.operators.end()) return fmt::format("{} is not supported by {}", node.op, profile.name);

  const OperatorLimits& limits = found->second;
  for (const Refusal& reason :
       {refuse_operands(node, model, limits, limits.max_rank ? limits.max_rank : profile.max_rank),
        above_limit("kernel size", kernel_sizes(node, model), limits.max_kernel),
        above_limit("stride", node.get<std::vector<int64_t>>("strides", {}), limits.max_stride),
        above_limit("dilation", node.get<std::vector<int64_t>>("dilations", {}), limits.max_dilation),
        refuse_attributes(node, limits), refuse_by_rules(node, model, limits)}) {
    if (reason) return fmt::format("{} on {}: {}", node.op, profile.name, *reason);
  }
  return std::nullopt;
}

}  // namespace layerscope
