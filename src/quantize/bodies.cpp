#include "quantize/bodies.h"

#include <algorithm>
#include <memory>

#include "base/attempt.h"
#include "base/error.h"
#include "model/edits.h"
#include "model/operators.h"
#include "model/topology.h"
#include "runtime/body_passes.h"

namespace layerscope {

bool holds_a_product(const Node& node) {
  const auto multiplies = [](const Node& inner) {
    return is(inner, trait::product | trait::recurrent) || holds_a_product(inner);
  };
  return std::ranges::any_of(bodies_of(node),
                             [&](const Graph* body) { return std::ranges::any_of(body->nodes, multiplies); });
}

bool quantize_bodies(QuantizedModel& model, const SampleStream& calibration, QuantizeOptions options,
                     Progress& progress) {
  options.scope = QuantizeScope::one_body;
  NameSet quantized;
  for (const BodyPlace& place : bodies_in(model.graph)) {
    const Node& node = node_named(model.graph, place.node);
    const auto names_it = [&](const std::string& selector) { return selects(selector, node); };
    if (!holds_a_product(node) || std::ranges::any_of(options.placement.denied, names_it)) continue;
    const auto failure = failure_of([&] {
      const auto passes = std::make_shared<const BodyPasses>(
          follow_into_body(model.graph, place, *calibration.source, calibration.indices.size(), calibration.state));
      if (passes->size() == 0) fail("no sample of the calibration passes through it");
      replace_body(model.graph, place,
                   quantize_model(passes->model, first_samples(passes, passes->size(), {}), options, progress).graph);
      quantized.insert(place.node);
    });
    if (failure) model.notes.gap("The {} of '{}' stays in float: {}.", place.attribute, place.node, *failure);
  }
  if (quantized.empty()) return false;
  prune_keeping_inputs(model.graph);
  for (Layer& layer : model.deployment.layers) {
    if (std::ranges::any_of(layer.nodes, [&](const std::string& node) { return quantized.contains(node); }))
      layer.reason = "it is control flow";
  }
  model.notes.fact(
      "The layers inside If, Loop and Scan bodies were quantized too. Placement and estimated times leave them out.");
  return true;
}

}  // namespace layerscope
