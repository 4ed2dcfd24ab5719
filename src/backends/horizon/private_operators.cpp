#include "backends/horizon/private_operators.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "model/qdq_writer.h"

namespace layerscope::horizon {
namespace {

// Empty where the tensor stays in float32.
std::optional<Encoding> calibrated_encoding(const Node& node, const std::string& origin) {
  const auto type = node.get<std::string>("qtype", "int8");
  if (node.get<std::string>("switch", "ON") != "ON" || type == "float32") return std::nullopt;
  Encoding encoding{.axis = node.get<int64_t>("axis", 1)};
  if (!parse_name(type, encoding.dtype))
    fail("{}: node '{}' rounds to '{}', which layerscope does not know", origin, node.label(), type);
  if (is_float(encoding.dtype)) return Encoding{.dtype = encoding.dtype};
  const auto* scales = node.find<std::vector<float>>("scales");
  const double divisor = scales != nullptr ? 1 : value_range(encoding.dtype).second;
  for (const float value : scales != nullptr ? *scales : node.get<std::vector<float>>("thresholds", {})) {
    encoding.scale.push_back(value / divisor);
  }
  if (encoding.scale.empty() ||
      !std::ranges::all_of(encoding.scale, [](double scale) { return std::isfinite(scale) && scale > 0; })) {
    fail("{}: node '{}' has no positive scale, so the calibration did not finish", origin, node.label());
  }
  encoding.zero_point = node.get<std::vector<int64_t>>("zero_point", {});
  return encoding;
}

// x times a function of x.
void gate(Node& node, Node function, QdqWriter& writer, std::vector<Node>& added) {
  function.name = writer.fresh(node.name + "/" + function.op);
  function.inputs = {node.input(0)};
  function.outputs = {writer.fresh(function.name + "_output")};
  node = {.name = node.name, .op = "Mul", .inputs = {node.input(0), function.outputs[0]}, .outputs = node.outputs};
  added.push_back(std::move(function));
}

void refuse_unknown_operators(const Graph& graph) {
  static const NameSet known = {"HzCalibration", "HzPreprocess", "HzSwish", "HzHardSwish"};
  std::set<std::string> unknown;
  for (const Node& node : graph.nodes) {
    if (node.domain != private_domain) continue;
    if (!known.contains(node.op)) unknown.insert(node.op);
    if (node.outputs.size() != 1) unknown.insert(node.op);
  }
  if (unknown.empty()) return;
  const bool is_integer_model =
      std::ranges::any_of(unknown, [](const std::string& op) { return op.find("Quantize") != std::string::npos; });
  fail(
      "{}: found {}, which only Horizon's tools run. {}ake dumps with `hb_mapper infer` (docs/horizon.md)",
      graph.origin,
      is_integer_model ? "the quantized model" : "the private operators " + list_some({unknown.begin(), unknown.end()}),
      is_integer_model ? "Give the *_calibrated_model.onnx beside it, which has the same encodings, or m" : "M");
}

}  // namespace

void standardize_operators(Graph& graph) {
  if (graph.opsets.erase(private_domain) == 0) return;
  refuse_unknown_operators(graph);
  const std::string sha256 = graph.sha256;
  QdqWriter writer(std::move(graph));
  std::vector<Node> added;
  for (Node& node : writer.graph().nodes) {
    if (node.domain != private_domain) continue;
    if (node.op == "HzSwish") {
      gate(node, {.op = "Sigmoid"}, writer, added);
    } else if (node.op == "HzHardSwish") {
      gate(node, {.op = "HardSigmoid", .attributes = {{"alpha", 1.0F / 6}, {"beta", 0.5F}}}, writer, added);
    } else if (node.op == "HzPreprocess") {
      node = {node.name, "Conv", node.inputs, node.outputs, {{"group", node.get<int64_t>("channel_group", 1)}}};
    } else if (const std::optional<Encoding> encoding = calibrated_encoding(node, writer.graph().origin)) {
      writer.add_rounding(node.input(0), node.outputs[0], *encoding);
    } else {
      node = {node.name, "Identity", {node.input(0)}, node.outputs};
    }
  }
  std::erase_if(writer.graph().nodes, [](const Node& node) { return node.domain == private_domain; });
  std::ranges::move(added, std::back_inserter(writer.graph().nodes));
  graph = std::move(writer).finish();
  graph.sha256 = sha256;
}

}  // namespace layerscope::horizon
