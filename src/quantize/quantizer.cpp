#include "quantize/quantizer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "formats/onnx/onnx_file.h"
#include "hardware/simulate.h"
#include "model/qdq_writer.h"
#include "quantize/bodies.h"
#include "quantize/folding.h"
#include "quantize/plan.h"
#include "runtime/evaluate.h"

namespace layerscope {
namespace {

void refuse_quantized_model(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (is(node, trait::encodes | trait::encodes_dynamically | trait::holds_codes)) {
      fail(
          "{}: found a model that is already quantized (node '{}' is a {}), expected a float model. To compare it, "
          "give the float model first and this one second",
          graph.origin, node.label(), node.op);
    }
  }
}

// A report on such a model would show next to no error, as if quantizing it were free.
void refuse_work_in_bodies(const Graph& graph, const Deployment& deployment) {
  const auto holder = std::ranges::find_if(graph.nodes, holds_a_product);
  if (holder == graph.nodes.end() || deployment.float_mac_share) return;
  fail(
      "{}: cannot quantize this model, as all of its work is inside control flow: the {} node '{}' holds {}, which "
      "the built-in quantizer cannot rewrite here. Export the model with that choice fixed, or "
      "quantize it with another tool and give the result as the target",
      graph.origin, holder->op, holder->label(), count_of(nested_node_count(*holder), "node"));
}

// Likewise, as only float32 tensors are rounded.
void refuse_other_floats(const Graph& graph, const ValueInfos& values) {
  std::optional<DType> other;
  for (const Node& node : graph.nodes) {
    if (!is(node, trait::product | trait::recurrent) || !values.contains(node.outputs.front())) continue;
    const DType dtype = values.at(node.outputs.front()).dtype;
    if (dtype == DType::f32) return;
    if (is_float(dtype)) other = dtype;
  }
  if (!other) return;
  fail(
      "{}: cannot quantize this model, as it computes in {}. Give the float32 model that it was made from, with this "
      "one as the target if you want them compared",
      graph.origin, to_string(*other));
}

bool selects_any(const std::string& selector, const Graph& graph, QuantizeScope scope) {
  const auto in_body = [&](const Graph* body) { return selects_any(selector, *body, scope); };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return selects(selector, node) ||
           (scope != QuantizeScope::top_level && std::ranges::any_of(bodies_of(node), in_body));
  });
}

void note_unused_selectors(const Graph& graph, const QuantizeOptions& options, Notes& notes) {
  std::vector<std::string> selectors = options.placement.denied;
  selectors.insert(selectors.end(), options.wide_weights.begin(), options.wide_weights.end());
  for (const auto& [selector, precision] : options.placement.overrides) selectors.push_back(selector);
  for (const std::string& selector : selectors) {
    if (!selects_any(selector, graph, options.scope)) {
      notes.gap("'{}' matches no node of the model, so it changed nothing.", selector);
    }
  }
}

// The tensor whose encoding each of the others keeps, because only its elements are moved.
std::map<std::string, std::string> encoding_sources(const ModelView& model, const Partition& parts) {
  std::map<std::string, std::string> sources;
  for (const PlacedLayer& layer : parts.layers) {
    const Node& head = *layer.nodes.front();
    const auto input = parts.tensors.find(head.input(0));
    if (input == parts.tensors.end() || input->second != layer.precision || !only_moves_data(head, model.graph())) {
      continue;
    }
    const std::string source = sources.contains(input->first) ? sources.at(input->first) : input->first;
    for (const std::string& output : layer.outputs) sources[output] = source;
  }
  return sources;
}

std::map<std::string, Encoding> choose_encodings(const ModelView& model, const Partition& parts,
                                                 const SampleStream& samples, const QuantizeOptions& options,
                                                 Progress& progress, Notes& notes) {
  const std::map<std::string, std::string> sources = encoding_sources(model, parts);
  std::map<std::string, Encoding> encodings;
  std::vector<std::string> measured;
  for (const auto& [tensor, precision] : parts.tensors) {
    if (const auto given = options.encodings.find(tensor); given != options.encodings.end()) {
      encodings[tensor] = given->second;
    } else if (precision == Precision::float16) {
      encodings[tensor] = {.dtype = DType::f16};
    } else if (!sources.contains(tensor)) {
      measured.push_back(tensor);
    }
  }
  const bool histograms = options.method.kind != CalibrationMethod::Kind::minmax;
  std::vector<std::string> silent;
  for (const auto& [tensor, seen] : calibrate(model.graph(), measured, samples, histograms, progress)) {
    const Precision precision = parts.tensors.at(tensor);
    const ValueRange range = seen.choose_range(options.method, precision, options.scales);
    encodings[tensor] = activation_encoding(range, precision, options.scales);
    if (range.min == range.max && model.elements(tensor) > 0) silent.push_back(tensor);
  }
  if (!silent.empty()) {
    notes.guess("Calibration saw no finite value but zero in {}, and guessed a range of 0 to 1.", list_some(silent));
  }
  for (const auto& [tensor, source] : sources) {
    if (parts.tensors.contains(tensor)) encodings.try_emplace(tensor, encodings.at(source));
  }
  return encodings;
}

QuantizationPlan plan_layers(const Partition& parts, const QuantizeOptions& options) {
  QuantizationPlan plan;
  for (const auto& [tensor, precision] : parts.tensors) plan.outside_tensors.insert(tensor);
  const Scales scales = options.scales == Scales::power_of_two ? options.scales : Scales::symmetric;
  for (const PlacedLayer& layer : parts.layers) {
    if (layer.precision == Precision::float32) {
      for (const Node* node : layer.nodes) plan.float_nodes.insert(node->name);
      continue;
    }
    // The constants of the nodes fused after the first are the kernel's parameters, and keep their precision.
    const auto selects_layer = [&](const std::string& selector) {
      return std::ranges::any_of(layer.nodes, [&](const Node* node) { return selects(selector, *node); });
    };
    const bool is_wide = layer.precision == Precision::int8 && std::ranges::any_of(options.wide_weights, selects_layer);
    plan.nodes[layer.nodes.front()->name] = {is_wide ? Precision::int16 : layer.precision, scales,
                                             options.weight_scales};
    for (const std::string& output : layer.outputs) plan.outside_tensors.erase(output);
  }
  return plan;
}

Graph lift_opset(Graph graph, const QuantizationPlan& plan, Notes& notes) {
  int64_t needed = 0;
  for (const auto& [node, rule] : plan.nodes) {
    if (rule.precision == Precision::int8) needed = std::max(needed, per_channel_opset);
    if (rule.precision == Precision::int16) needed = sixteen_bit_opset;
  }
  if (graph.opset() >= needed) return graph;
  try {
    Graph lifted = fold_constants(convert_opset(graph, needed));
    const Session loads(lifted);
    return lifted;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    notes.fact(
        "The quantized model uses ONNX Runtime's own QuantizeLinear (domain com.microsoft), as "
        "it could not be converted to opset {}: {}",
        needed, error.what());
    return graph;
  }
}

}  // namespace

QuantizedModel quantize_model(const Graph& reference, const SampleStream& calibration, const QuantizeOptions& options,
                              Progress& progress) {
  if (calibration.indices.empty()) fail("found no samples to calibrate with");
  const Graph source = fold_constants(reference);
  refuse_quantized_model(source);
  const ValueInfos values = observe_values(source, calibration.source->load(calibration.indices[0]).inputs);
  refuse_other_floats(source, values);
  const ModelView model(source, values);
  const Partition parts = partition(model, options.profile, options.placement);

  QuantizedModel result{.deployment = simulate(parts, model, options.profile)};

  note_unused_selectors(reference, options, result.notes);
  QuantizationPlan plan = plan_layers(parts, options);
  plan.tensors = choose_encodings(model, parts, calibration, options, progress, result.notes);

  Graph folded = fold_into_weights(model, parts);
  if (options.scope != QuantizeScope::one_body) folded = lift_opset(std::move(folded), plan, result.notes);
  result.graph = lower(apply_plan(std::move(folded), plan));
  if (options.scope == QuantizeScope::top_level || !quantize_bodies(result, calibration, options, progress)) {
    refuse_work_in_bodies(source, result.deployment);
    if (plan.tensors.empty()) result.notes.gap("No layer was quantized: the target is the float model.");
  }
  for (Layer& layer : result.deployment.layers) {
    const auto encoding = plan.tensors.find(layer.tensor.value_or(""));
    if (encoding != plan.tensors.end() && !plan.outside_tensors.contains(encoding->first)) {
      layer.encoding = encoding->second;
    }
  }
  return result;
}

}  // namespace layerscope
