#include "commands/fix/starting_point.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/builtin/options.h"
#include "backends/encodings/completed_target.h"
#include "base/error.h"
#include "commands/backends.h"
#include "commands/open_job.h"
#include "fix/branches.h"
#include "hardware/profile.h"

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

std::shared_ptr<Target> editable_target(TargetRequest request, StartingPoint& start, Job& opened) {
  request.encodings_suffice = true;
  if (!request.samples) fail("{}: no inputs were given; add --input PATH", request.reference->origin);
  const std::vector<std::shared_ptr<Target>>& targets = opened.targets = open_targets(request);
  const TargetInfo& info = targets.back()->info();
  if (!request.location.empty())
    start.models.push_back({"target", info.path.empty() ? request.location : info.path, info.sha256});
  if (info.form() == TargetForm::graph) return targets.back();

  const Result device = run_job({.reference = request.reference,
                                 .targets = targets,
                                 .samples = request.samples,
                                 .state = request.state,
                                 .progress = request.progress});
  if (device.run.failure) fail_device("{}", *device.run.failure);
  if (device.samples > 0) start.device_findings = device.findings;
  start.known_us = device_times(device);
  if (device.device && !setting(request.settings, builtin_option::device_profile))
    start.profile = find_built_in_profile(*device.device);
  // A stage that can be run has every rounding that the converter chose.
  const auto stage = std::ranges::find(targets.rbegin(), targets.rend(), TargetForm::graph,
                                       [](const auto& target) { return target->info().form(); });
  if (stage == targets.rend()) return make_completed_target(encodings_in(device), request);
  if (!info.has_values()) start.device_findings.reset();
  return *stage;
}

StartingPoint open_with(Branches branches, const FixOptions& options, Progress& progress, const InspectHooks& hooks) {
  std::error_code ignored;
  if (std::filesystem::is_directory(options.model, ignored)) {
    fail("{}: found a folder, expected the float ONNX model", options.model);
  }
  StartingPoint start;
  const InspectOptions opening{.model = options.model,
                               .targets = {options.target},
                               .samples = options.samples,
                               .settings = options.settings,
                               .labels = options.labels,
                               .task = options.task,
                               .sample_data = options.sample_data,
                               .timing = false,
                               .gates = {.max_drop = options.max_drop}};
  Job opened;  // For its targets, which may be a device's that the starting model only simulates.
  const auto target = [&](const TargetRequest& request) { return editable_target(request, start, opened); };

  start.job = open_job(opening, progress,
                       {.samples = hooks.samples,
                        .target = target,
                        .branches = branches,
                        .metric_name = hooks.metric_name,
                        .metric = hooks.metric});
  opened.targets.push_back(start.job.targets.back());
  Settings for_targets = options.settings;
  for_targets.erase(builtin_option::weight_scales);  // It also bounds the repairs.
  start.notes.add(unused_settings(opened, for_targets));
  start.models.insert(start.models.begin(), {"reference", start.job.reference->origin, start.job.reference->sha256});
  return start;
}

}  // namespace

StartingPoint open_starting_point(const FixOptions& options, Progress& progress, const InspectHooks& hooks) {
  StartingPoint start = open_with(Branches::steady_inlined, options, progress, hooks);
  // The fixed model must still have all its branches.
  const Graph& target = *start.job.targets.back()->info().graph;
  if (!target.branching || with_all_branches(target)) return start;
  start = open_with(Branches::kept, options, progress, hooks);
  start.notes.gap("A layer reaches across the end of an If's branch, so nothing inside the branches was repaired.");
  return start;
}

}  // namespace layerscope
