#include "fix/obstacles.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "fix/sites.h"

namespace layerscope {
namespace {

bool is_narrow(const ValueInfo& port) {
  return port.dtype == DType::f16 || (is_integer(port.dtype) && bit_width(port.dtype) <= 16);
}

bool rounds(const Node& node) {
  return casts_to(node, DType::f16) || is(node, trait::encodes | trait::decodes) ||
         (is(node, trait::holds_codes) && !is(node, trait::sums_integers));
}

// `place` names the roundings of this graph's own level.
void name_roundings(const Graph& graph, const char* place, std::set<std::string>& kinds) {
  for (const Node& node : graph.nodes) {
    if (is(node, trait::encodes_dynamically)) {
      kinds.insert("dynamic quantization");
    } else if (rounds(node)) {
      kinds.insert(place);
    }
    for (const Graph* body : bodies_of(node)) name_roundings(*body, "roundings inside If, Loop or Scan bodies", kinds);
  }
}

}  // namespace

bool is_kernel_fault(const Finding& finding) {
  return finding.cause == cause::mismatch || finding.cause == cause::runtime || finding.pattern == pattern::wraparound;
}

std::optional<std::string> obstacle_in_findings(const std::vector<Finding>& findings, bool from_device) {
  if (findings.empty()) return std::nullopt;
  const Finding& first = findings.front();
  if (first.cause == cause::input) {
    return fmt::format("More precision will not help, so nothing was changed: the cause is the input. {} {}",
                       first.evidence, first.advice);
  }
  if (!from_device || !is_kernel_fault(first)) return std::nullopt;
  return fmt::format("More precision will not help, so nothing was changed: the device computes '{}' wrongly. {} {}",
                     first.tensor.value_or("the model"), first.evidence, first.advice);
}

std::string obstacle_beyond_sites(const Graph& all_float, const std::string& figure) {
  const bool narrow_ports =
      std::ranges::any_of(all_float.inputs, is_narrow) || std::ranges::any_of(all_float.outputs, is_narrow);
  std::set<std::string> kinds;
  name_roundings(all_float, narrow_ports ? "the types of its inputs and outputs" : "roundings that it could not pair",
                 kinds);
  if (kinds.empty()) {
    return fmt::format(
        "More precision will not help: with every rounding removed, the model still has {}. The rest comes from what "
        "the target computes; see the findings.",
        figure);
  }
  return fmt::format(
      "With every rounding that fix can change removed, the model still has {}. It cannot change {}. Leave the target "
      "out to start from the built-in quantizer.",
      figure, join({kinds.begin(), kinds.end()}, ", or "));
}

}  // namespace layerscope
