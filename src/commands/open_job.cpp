#include "commands/open_job.h"

#include <algorithm>
#include <numeric>

#include "backends/onnx/onnx_target.h"
#include "base/error.h"
#include "commands/backends.h"
#include "commands/pair_map.h"
#include "commands/picked_samples.h"
#include "formats/model_file/model_file.h"
#include "hardware/profile.h"
#include "model/topology.h"
#include "runtime/evaluate.h"
#include "runtime/provider.h"
#include "runtime/steady_branches.h"

namespace layerscope {
namespace {

// A backend sees the user's own samples in the request, and offers none if its own are only a fallback.
std::shared_ptr<const SampleSource> samples_for(const InspectOptions& options, TargetRequest request) {
  if (!options.samples.inputs.empty() || options.samples.random || request.reference->inputs.empty()) {
    request.samples = open_samples(*request.reference, options.samples);
  }
  for (const Backend& backend : all_backends()) {
    const std::shared_ptr<const SampleSource> named = backend.samples ? backend.samples(request) : nullptr;
    if (!named) continue;
    if (request.samples) fail("the inputs are named twice: by --input or --random, and by a {} option", backend.kind);
    std::vector<size_t> first(std::min<size_t>(named->size(), options.samples.limit.value_or(std::ssize(*named))));
    std::iota(first.begin(), first.end(), 0);
    return std::make_shared<PickedSamples>(named, std::move(first));
  }
  return request.samples;
}

// True if the first argument is a vendor's artifacts, to be inspected without a reference.
bool is_artifacts(const InspectOptions& options, TargetRequest request, const InspectHooks& hooks) {
  std::error_code ignored;
  if (std::filesystem::is_directory(options.model, ignored)) return true;
  if (!options.targets.empty() || looks_like_model(options.model)) return false;
  request.location = options.model;
  const auto is_own = [&](const Backend& backend) { return backend.kind != "onnx" && backend.recognize(request) > 0; };
  return hooks.target || std::ranges::any_of(all_backends(), is_own);
}

void require_inputs(const Job& job) {
  for (const auto& target : job.targets) {
    if (job.reference && !job.samples && target->info().has_values()) {
      fail("{}: no inputs were given; add --input PATH, or --random N for a first look", job.reference->origin);
    }
  }
}

}  // namespace

Job open_job(const InspectOptions& options, Progress& progress, const InspectHooks& hooks) {
  Job job{.include = options.include,
          .exclude = options.exclude,
          .tasks = {.named = options.task,
                    .labels = {.image = options.samples.image},
                    .metric_name = hooks.metric_name,
                    .metric = hooks.metric,
                    .previews = options.sample_data,
                    .gated = options.gates.max_drop.has_value()},
          .diagnose = options.diagnose,
          .timing = options.timing,
          .diagnosis = options.diagnosis,
          .output_folder = options.output,
          .on_sample = hooks.on_sample,
          .progress = &progress};
  if (!options.diagnose && !options.diagnosis.reproduce.empty())
    fail("--reproduce needs the diagnosis; drop --no-diagnose");
  if (!options.diagnose && !options.gates.fail_on.empty()) fail("--fail-on needs the diagnosis; drop --no-diagnose");
  for (const std::string& library : setting_list(options.settings, "custom-ops")) load_custom_operators(library);
  TargetRequest request{.all_locations = options.targets, .settings = options.settings, .progress = &progress};
  std::vector<std::string> locations = options.targets;
  if (is_artifacts(options, request, hooks)) {
    if (!locations.empty()) fail("{}: found a folder, expected the float ONNX model before the targets", options.model);
    locations = {options.model};
  } else {
    const std::optional<Graph> unrounded = locations.empty() ? load_unrounded(options.model) : std::nullopt;
    if (locations.empty()) locations = {unrounded ? options.model : ""};
    job.reference = request.reference =
        std::make_shared<const Graph>(unrounded ? *unrounded : load_reference(options.model));
    job.state = request.state = state_links(*job.reference, options.samples);
    request.location = locations.back();
    job.samples = request.samples = hooks.samples ? hooks.samples : samples_for(options, request);
    // A provider is asked about the model as it stands.
    if (job.samples && hooks.branches != Branches::kept && !setting(options.settings, "provider-library")) {
      request.branches = hooks.branches;
      job.graph_target = [](Graph body, const std::string& name) { return make_onnx_target(std::move(body), name); };
      job.reference = request.reference =
          std::make_shared<const Graph>(with_steady_branches(*job.reference, *job.samples, job.state));
    }
    request.open_samples = [reference = job.reference, like = options.samples](const std::vector<std::string>& paths) {
      SampleOptions other = like;
      other.inputs = paths;
      other.limit = other.random = std::nullopt;
      return open_samples(*reference, other);
    };
  }
  if (job.samples && !options.labels.empty())
    job.tasks.labels = open_labels(options.labels, *job.samples, options.samples.image);
  if (job.reference && !options.map.empty()) {
    const std::vector<std::string> tensors = all_tensors(*job.reference);
    const NameSet known(tensors.begin(), tensors.end());
    job.overrides = parse_pair_map(read_file(options.map), options.map,
                                   [&](const std::string& name) { return known.contains(name); });
  }
  for (const std::string& location : locations) {
    request.location = location;
    const std::shared_ptr<Target> supplied = hooks.target ? hooks.target(request) : nullptr;
    for (const auto& target : supplied ? std::vector{supplied} : open_targets(request)) job.targets.push_back(target);
  }
  require_inputs(job);
  return job;
}

Notes unused_settings(const Job& job, const Settings& settings) {
  NameSet used;
  std::map<std::string, std::string> owners;
  for (const Backend& backend : all_backends()) {
    const bool is_open =
        std::ranges::any_of(job.targets, [&](const auto& target) { return target->info().kind == backend.kind; });
    for (const OptionSpec& option : backend.options) {
      owners[option.name] = backend.kind;
      if (is_open || option.for_any_target) used.insert(option.name);
    }
  }
  Notes notes;
  for (const auto& [name, values] : settings) {
    if (used.contains(name)) continue;
    const std::string value = setting(settings, name).value_or("");
    const bool names_a_device = std::ranges::count(built_in_profile_names(), value) > 0;
    notes.gap("--{} had no effect: it is for {} targets{}", name, owners[name],
              names_a_device ? ". To simulate that device, use --device-profile " + value : "");
  }
  return notes;
}

}  // namespace layerscope
