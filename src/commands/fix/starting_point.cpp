#include "commands/fix/starting_point.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/builtin/builtin_target.h"
#include "backends/builtin/options.h"
#include "base/error.h"
#include "base/text.h"
#include "commands/backends.h"
#include "commands/open_job.h"
#include "formats/encodings/encodings_file.h"
#include "runtime/evaluate.h"

namespace layerscope {
namespace {

using Encodings = std::map<std::string, Encoding>;

Encodings encodings_in(const Result& result) {
  Encodings encodings;
  for (const auto* table : {&result.inputs, &result.tensors, &result.weights}) {
    for (const TensorRow& row : *table) {
      if (row.encoding) encodings.emplace(row.name, *row.encoding);
    }
  }
  for (const Layer& layer : result.layers) {
    if (layer.tensor && layer.encoding) encodings.emplace(*layer.tensor, *layer.encoding);
  }
  return encodings;
}

std::map<std::string, double> device_times(const Result& result) {
  std::map<std::string, double> times;
  for (const Layer& layer : result.layers) {
    for (const Timing& timing : layer.times) {
      if (timing.source == time_source::roofline || timing.side != "target" || !(timing.time_us > 0)) continue;
      for (const std::string& node : layer.nodes) {
        if (timing.source == time_source::measured || !times.contains(node)) times[node] = timing.time_us.value_or(0);
      }
    }
  }
  return times;
}

// Takes over the activations' encodings, and the width and form that most of the weights' have.
void adopt_encodings(const Encodings& given, const TargetRequest& request, QuantizeOptions& options) {
  const std::vector<std::string> tensors = all_tensors(*request.reference);
  const NameSet activations(tensors.begin(), tensors.end());
  const Graph folded = fold_constants(*request.reference);
  size_t weights = 0;
  size_t wide_weights = 0;
  size_t per_channel_weights = 0;
  size_t wide_activations = 0;
  for (const auto& [name, encoding] : given) {
    const int bits = bit_width(encoding.dtype);
    if (const Tensor* constant = folded.find_constant(name)) {
      if (constant->shape().size() < 2) continue;
      ++weights;
      wide_weights += bits == 16 ? 1 : 0;
      per_channel_weights += encoding.scale.size() > 1 ? 1 : 0;
    } else if (activations.contains(name) && encoding.dtype == DType::f32) {
      options.placement.overrides.emplace_back(name, Precision::float32);
    } else if (activations.contains(name) && bits <= 16 && (encoding.is_per_tensor() || encoding.dtype == DType::f16)) {
      options.encodings[name] = encoding;
      wide_activations += bits == 16 ? 1 : 0;
    }
  }
  const bool wide = weights > 0 ? 2 * wide_weights > weights : 2 * wide_activations > options.encodings.size();
  if (wide && !setting(request.settings, builtin_option::bits)) options.placement.precision = Precision::int16;
  if (weights > 0 && per_channel_weights == 0) options.weight_scales = Granularity::per_tensor;
}

std::shared_ptr<Target> simulate_encodings(const Encodings& given, const TargetRequest& request, StartingPoint& start) {
  QuantizeOptions options = quantize_options(request.settings);
  adopt_encodings(given, request, options);
  if (options.encodings.empty()) {
    fail(
        "{}: found no encoding for any activation of {}. Check that it comes from this model, or leave it out to "
        "start from the built-in quantizer",
        request.location, request.reference->origin);
  }
  start.notes.fact(
      "The starting model simulates {}: {} are its own, and the built-in quantizer made "
      "the other encodings and rounded the weights.",
      request.location, count_of(options.encodings.size(), "activation encoding"));
  return make_builtin_target(request, options);
}

std::shared_ptr<Target> editable_target(TargetRequest request, StartingPoint& start) {
  request.encodings_suffice = true;
  if (!request.samples) fail("{}: no inputs were given; add --input PATH", request.reference->origin);
  if (is_encodings_file(request.location)) {
    const EncodingsFile file = read_encodings(request.location);
    start.notes = file.notes;
    start.models.push_back({"target", request.location});
    return simulate_encodings(file.tensors, request, start);
  }
  const std::vector<std::shared_ptr<Target>> targets = open_targets(request);
  const TargetInfo& info = targets.back()->info();
  if (!request.location.empty()) start.models.push_back({"target", info.path, info.sha256});
  if (info.form() == TargetForm::graph) return targets.back();

  const Result device = run_job({.reference = request.reference,
                                 .targets = targets,
                                 .samples = request.samples,
                                 .state = request.state,
                                 .progress = request.progress});
  if (device.run.failure) fail_device("{}", *device.run.failure);
  if (device.samples > 0) start.device_findings = device.findings;
  start.known_us = device_times(device);
  return simulate_encodings(encodings_in(device), request, start);
}

}  // namespace

StartingPoint open_starting_point(const FixOptions& options, Progress& progress, const InspectHooks& hooks) {
  std::error_code ignored;
  if (std::filesystem::is_directory(options.model, ignored)) {
    fail("{}: found a folder, expected the float ONNX model", options.model);
  }
  StartingPoint start;
  const InspectOptions opening{.model = options.model,
                               .targets = {options.target},
                               .samples = options.samples,
                               .settings = options.settings,
                               .timing = false};
  const auto target = [&](const TargetRequest& request) { return editable_target(request, start); };
  start.job = open_job(opening, progress, {.samples = hooks.samples, .target = target});
  start.models.insert(start.models.begin(), {"reference", start.job.reference->origin, start.job.reference->sha256});
  return start;
}

}  // namespace layerscope
