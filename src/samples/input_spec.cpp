#include "samples/input_spec.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace layerscope {
namespace {

// Exporters make up such names for sizes that the author left unnamed.
bool is_anonymous_dim(const std::string& name) {
  return name.empty() || name == "?" || name == "none" || name == "-1" || name.starts_with("unk") ||
         name.starts_with("dynamic") || name.find("_dim_") != std::string::npos ||
         name.find("_dynamic_axes_") != std::string::npos;
}

// Returns whether `key` names a size of this input.
bool settle_dim(InputSpec& spec, const std::string& key, int64_t size) {
  if (!spec.shape) return false;
  bool found = false;
  for (size_t axis = 0; axis < spec.shape->size(); ++axis) {
    if (key != spec.dim_names[axis] && key != fmt::format("{}:{}", spec.name, axis)) continue;
    int64_t& declared = (*spec.shape)[axis];
    if (declared >= 0 && declared != size) {
      fail("--dim {}={}: axis {} of input '{}' is fixed at {}", key, size, axis, spec.name, declared);
    }
    declared = size;
    found = true;
  }
  return found;
}

void apply_dim(std::vector<InputSpec>& specs, const std::string& text) {
  const size_t equals = text.rfind('=');
  const auto size = equals == std::string::npos ? std::nullopt : parse_int(text.substr(equals + 1));
  if (!size || *size < 0 || equals == 0) fail("--dim {}: expected NAME=N, such as batch=1", text);
  const std::string key = text.substr(0, equals);
  bool found = false;
  std::vector<std::string> described;
  for (InputSpec& spec : specs) {
    described.push_back(fmt::format("'{}' is {}", spec.name, spec.describe()));
    found = settle_dim(spec, key, *size) || found;
  }
  if (!found) {
    fail("--dim {}: no input has a size called '{}' ({}). Give an unnamed size as INPUT:AXIS=N", text, key,
         join(described, "; "));
  }
}

// The links that "present.*=past.*" stands for: the output's wildcard and the input's match the same text.
std::vector<StateLink> wildcard_links(const Graph& model, const StateLink& pattern) {
  const std::vector<std::string_view> ends = split(pattern.output, '*');
  if (ends.size() != 2 || std::ranges::count(pattern.input, '*') != 1) return {};
  std::vector<StateLink> links;
  for (const ValueInfo& output : model.outputs) {
    const std::string& name = output.name;
    if (name.size() < ends[0].size() + ends[1].size() || !name.starts_with(ends[0]) || !name.ends_with(ends[1]))
      continue;
    const std::string input =
        replace_all(pattern.input, "*", name.substr(ends[0].size(), name.size() - ends[0].size() - ends[1].size()));
    if (model.find_input(input) != nullptr) links.push_back({name, input});
  }
  return links;
}

std::vector<StateLink> parse_state_links(const Graph& model, const std::string& text) {
  // Either name may itself hold "=".
  for (size_t at = text.find('='); at != std::string::npos; at = text.find('=', at + 1)) {
    StateLink link{text.substr(0, at), text.substr(at + 1)};
    if (model.is_output(link.output) && model.find_input(link.input) != nullptr) return {link};
    if (std::vector<StateLink> links = wildcard_links(model, link); !links.empty()) return links;
  }
  const auto names = [](const std::vector<ValueInfo>& values) {
    std::vector<std::string> list;
    list.reserve(values.size());
    for (const ValueInfo& value : values) list.push_back(value.name);
    return list_some(list, 12);
  };
  fail(
      "--state {}: expected OUTPUT=INPUT, in which one * on each side may stand for the same text. The outputs of {} "
      "are {}, and its inputs are {}",
      text, model.origin, names(model.outputs), names(model.inputs));
}

void check_state_link(const Graph& model, const StateLink& link) {
  const ValueInfo& input = *model.find_input(link.input);
  const ValueInfo& output = *std::ranges::find(model.outputs, link.output, &ValueInfo::name);
  if (output.dtype != DType::undefined && output.dtype != input.dtype) {
    fail("--state {}={}: the output is {}, but the input takes {}", link.output, link.input, to_string(output.dtype),
         to_string(input.dtype));
  }
  if (!input.shape || !output.shape || output.shape->empty()) return;
  const auto may_agree = [](int64_t a, int64_t b) { return a < 0 || b < 0 || a == b; };
  if (!std::ranges::equal(*input.shape, *output.shape, may_agree)) {
    fail("--state {}={}: the output is {}, but the input takes {}", link.output, link.input, to_string(*output.shape),
         to_string(*input.shape));
  }
}

}  // namespace

bool InputSpec::is_free_batch(size_t axis) const {
  if (!shape || axis >= shape->size() || (*shape)[axis] >= 0) return false;
  const std::string dim = to_lower(dim_names[axis]);
  if (dim.find("batch") != std::string::npos) return true;
  return axis == 0 && shape->size() > 1 && (dim == "n" || dim == "b" || dim == "bs" || is_anonymous_dim(dim));
}

std::string InputSpec::describe() const {
  if (!shape) return fmt::format("{} of any shape", to_string(dtype));
  std::vector<std::string> sizes;
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    const std::string dynamic = dim_names[axis].empty() ? "?" : "<" + dim_names[axis] + ">";
    sizes.push_back((*shape)[axis] >= 0 ? std::to_string((*shape)[axis]) : dynamic);
  }
  return fmt::format("{} {}", to_string(dtype), sizes.empty() ? "scalar" : join(sizes, "x"));
}

std::string InputSpec::dim_flag(size_t axis) const {
  return dim_names[axis].empty() ? fmt::format("--dim {}:{}=N", name, axis)
                                 : fmt::format("--dim {}=N", dim_names[axis]);
}

std::vector<StateLink> state_links(const Graph& model, const SampleOptions& options) {
  std::vector<StateLink> links;
  for (const std::string& text : options.state) {
    for (StateLink& link : parse_state_links(model, text)) {
      check_state_link(model, link);
      if (std::ranges::count(links, link.input, &StateLink::input) > 0) {
        fail("--state {}: input '{}' is already fed by another output", text, link.input);
      }
      links.push_back(std::move(link));
    }
  }
  for (const auto& [input, output] : model.own_state) {
    if (std::ranges::count(links, input, &StateLink::input) == 0) links.push_back({output, input});
  }
  return links;
}

std::vector<InputSpec> input_specs(const Graph& model, const SampleOptions& options) {
  const std::vector<StateLink> links = state_links(model, options);
  std::vector<InputSpec> specs;
  for (const ValueInfo& input : model.inputs) {
    InputSpec spec{input.name, input.dtype, input.shape, input.dim_names, input.other_type};
    spec.dim_names.resize(spec.shape ? spec.shape->size() : 0);
    spec.is_state = std::ranges::count(links, input.name, &StateLink::input) > 0;
    specs.push_back(std::move(spec));
  }
  for (const std::string& text : options.dims) apply_dim(specs, text);
  return specs;
}

const InputSpec* find_spec(const std::vector<InputSpec>& specs, const std::string& name) {
  const auto found = std::ranges::find(specs, name, &InputSpec::name);
  return found == specs.end() ? nullptr : &*found;
}

std::vector<std::string> spec_names(const std::vector<InputSpec>& specs) {
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (const InputSpec& spec : specs) names.push_back(spec.name);
  return names;
}

}  // namespace layerscope
