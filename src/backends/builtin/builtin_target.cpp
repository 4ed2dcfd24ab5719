#include "backends/builtin/builtin_target.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/builtin/options.h"
#include "backends/onnx/onnx_target.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/onnx/onnx_file.h"
#include "hardware/roofline.h"
#include "model/operators.h"
#include "model/topology.h"

namespace layerscope {
namespace {

void add_time(Layer& layer, const Timing& part) {
  const auto same = std::ranges::find_if(
      layer.times, [&](const Timing& timing) { return timing.source == part.source && timing.side == part.side; });
  if (same == layer.times.end()) return layer.times.push_back(part);
  same->time_us = same->time_us.value_or(0) + part.time_us.value_or(0);
  same->spread_us = std::hypot(same->spread_us.value_or(0), part.spread_us.value_or(0));
  if (part.conversion_us) same->conversion_us = same->conversion_us.value_or(0) + *part.conversion_us;
}

// This computer fuses nodes in its own way. Each of its groups is charged to the layer of the group's first node.
void add_measured_times(Deployment& simulated, const Deployment& measured) {
  std::map<std::string, Layer*> layer_of;
  for (Layer& layer : simulated.layers) {
    for (const std::string& node : layer.nodes) layer_of.emplace(node, &layer);
  }
  for (const Layer& group : measured.layers) {
    const auto node = std::ranges::find_if(group.nodes, [&](const auto& name) { return layer_of.contains(name); });
    if (node == group.nodes.end()) continue;
    for (const Timing& timing : group.times) add_time(*layer_of.at(*node), timing);
  }
  simulated.totals.insert(simulated.totals.end(), measured.totals.begin(), measured.totals.end());
  simulated.notes.add(measured.notes);
}

// It has no deployed run: what this computer's fused kernels make of the model says nothing about the device.
class BuiltinTarget : public Target {
 public:
  BuiltinTarget(QuantizedModel model, const std::string& name, std::shared_ptr<const Graph> reference)
      : reference_(std::move(reference)),
        model_(std::move(model)),
        runner_(make_onnx_target(model_.graph, name)),
        info_(runner_->info()) {
    info_.kind = "builtin";
    info_.path.clear();
    info_.sha256.reset();
    info_.simulated = true;
    info_.notes.add_in_front(model_.notes);
  }

  const TargetInfo& info() const override { return info_; }
  void prepare(std::span<const Sample> first_samples) override { runner_->prepare(first_samples); }
  void select(const std::vector<std::string>& tensors) override { runner_->select(tensors); }
  std::vector<TensorMap> run(std::span<const Sample> samples) override { return runner_->run(samples); }

  Deployment deployment(const DeploymentRequest& request) override {
    Deployment deployment = model_.deployment;
    if (request.timing) add_measured_times(deployment, runner_->deployment(request));
    return deployment;
  }

  void save(const Path& folder, FileTransaction& transaction) const override {
    const Path file = folder / "quantized.onnx";
    require_replaceable(file, *reference_);
    save_onnx(model_.graph, file, transaction);
  }

 private:
  std::shared_ptr<const Graph> reference_;
  QuantizedModel model_;
  std::shared_ptr<Target> runner_;
  TargetInfo info_;
};

SampleStream calibration_stream(const TargetRequest& request) {
  const std::vector<std::string> paths = setting_list(request.settings, builtin_option::calibration);
  auto source = paths.empty() ? request.samples : request.open_samples(paths);
  if (!source) fail("found no data to calibrate with: add --input PATH, or --random N for a first look");
  size_t count = std::numeric_limits<size_t>::max();
  if (const auto text = setting(request.settings, builtin_option::calibration_samples)) {
    const int64_t wanted = parse_int(*text).value_or(0);
    if (wanted < 1)
      fail("--{}: found '{}', expected a whole number above 0", builtin_option::calibration_samples, *text);
    count = static_cast<size_t>(wanted);
  }
  return first_samples(std::move(source), count, request.state);
}

std::string calibration_note(const TargetRequest& request, const SampleStream& stream, const QuantizeOptions& options) {
  const std::vector<std::string> paths = setting_list(request.settings, builtin_option::calibration);
  return fmt::format("Calibrated by {} on {} {}.", to_string(options.method), count_of(stream.indices.size(), "sample"),
                     paths.empty() ? "of the inputs; --calibration takes other data" : "from " + list_some(paths, 1));
}

bool rounds_to_integers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    const auto in_body = [](const Graph* body) { return rounds_to_integers(*body); };
    return is(node, trait::encodes) || std::ranges::any_of(bodies_of(node), in_body);
  });
}

std::string precision_label(Precision precision) {
  const bool is_integer = precision == Precision::int8 || precision == Precision::int16;
  return fmt::format("{}{}", is_integer ? "int" : "", to_string(precision));
}

}  // namespace

std::shared_ptr<Target> make_builtin_target(const TargetRequest& request, const QuantizeOptions& options, Notes notes) {
  const SampleStream stream = calibration_stream(request);
  QuantizeOptions scoped = options;
  if (request.branches == Branches::inlined) scoped.scope = QuantizeScope::with_bodies;
  QuantizedModel model = quantize_model(*request.reference, stream, scoped, *request.progress);
  const std::string precision = precision_label(options.placement.precision);

  if (rounds_to_integers(model.graph)) {
    notes.fact("{}", calibration_note(request, stream, options));
  } else {
    namespace option = builtin_option;
    for (const char* flag : {option::calibration, option::calibration_method, option::calibration_samples,
                             option::scales, option::weight_scales}) {
      if (setting(request.settings, flag)) notes.gap("--{} had no effect: no layer is rounded to integers.", flag);
    }
  }
  if (stream.source != request.samples) {
    const Notes said = request.samples ? request.samples->notes() : Notes();
    for (const Note& note : stream.source->notes()) {
      if (!said.contains(note.text)) notes.add(Note{note.kind, "Calibration data: " + note.text});
    }
  }
  model.notes.add_in_front(notes);
  return std::make_shared<BuiltinTarget>(
      std::move(model), fmt::format("simulated {} {}", options.profile.name, precision), request.reference);
}

}  // namespace layerscope
