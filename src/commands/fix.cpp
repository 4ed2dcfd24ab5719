#include "commands/fix.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backends/builtin/builtin_target.h"
#include "backends/builtin/options.h"
#include "backends/onnx/fed_samples.h"
#include "backends/onnx/onnx_target.h"
#include "base/error.h"
#include "base/mapping.h"
#include "base/parallel.h"
#include "base/text.h"
#include "commands/backends.h"
#include "commands/fix/faster.h"
#include "commands/fix/starting_point.h"
#include "commands/picked_samples.h"
#include "commands/run_record.h"
#include "commands/task_gates.h"
#include "diagnose/rewrites/rewrites.h"
#include "engine/comparison.h"
#include "fix/exports.h"
#include "fix/repair_model.h"
#include "fix/split.h"
#include "formats/onnx/onnx_file.h"
#include "model/moved_codes.h"
#include "runtime/evaluate.h"
#include "runtime/exact.h"

namespace layerscope {
namespace {

// An SQNR settles on few samples. A share of agreeing classes needs more, and so does a stream, which may well begin
// with silence.
constexpr size_t most_search_samples = 32;
constexpr size_t most_search_samples_where_needed = 128;
constexpr const char* fixed_name = "fixed.onnx";
constexpr const char* float_name = "fixed_float.onnx";
constexpr const char* seven_bit_name = "fixed_7bit.onnx";

Goal goal_of(const FixOptions& options) {
  if (!options.min_sqnr && !options.min_agreement && !options.max_drop)
    fail("fix needs a goal: --max-drop POINTS, --min-sqnr DB, --min-agreement SHARE, or several");
  if (!std::isfinite(options.min_sqnr.value_or(0))) fail("--min-sqnr: expected a finite number of decibels");
  if (const double share = options.min_agreement.value_or(1); !(share > 0 && share <= 1)) {
    fail("--min-agreement: found {}, expected a share above 0 and up to 1, such as 0.99", share);
  }
  if (const double drop = options.max_drop.value_or(0); !(drop >= 0 && std::isfinite(drop)))
    fail("--max-drop: found {}, expected a number from 0 up", drop);
  return {options.min_sqnr, options.min_agreement, options.max_drop};
}

Budget budget_of(const std::string& text) {
  if (const auto count = parse_int(text); count && *count > 0) return {.evaluations = count};
  for (const auto& [unit, seconds] : {std::pair('s', 1.0), std::pair('m', 60.0), std::pair('h', 3600.0)}) {
    const auto amount = text.ends_with(unit) ? parse_double(text.substr(0, text.size() - 1)) : std::nullopt;
    if (amount && *amount > 0) return {.seconds = *amount * seconds};
  }
  fail("--budget: found '{}', expected a number of evaluations above 0, or a time such as 90s, 5m or 1h", text);
}

Precision widest_of(const std::string& max_bits) {
  Precision widest{};
  if (!parse_name(max_bits, widest) || widest == Precision::float16)
    fail("--max-bits: found '{}', expected 8, 16 or float", max_bits);
  return widest;
}

RepairRules rules_for(const FixOptions& options, const StartingPoint& start) {
  const QuantizeOptions given = quantize_options(options.settings);
  RepairRules rules{start.profile ? load_profile(*start.profile) : given.profile, widest_of(options.max_bits)};
  const bool refused =
      setting(options.settings, builtin_option::weight_scales) && given.weight_scales == Granularity::per_tensor;
  rules.per_channel =
      !refused && std::ranges::count(rules.device.quantization.weight_scales, Granularity::per_channel) > 0;
  return rules;
}

// Agreement is on classes, and a drop is from something.
void refuse_empty_goal(const Goal& goal, const Plan& plan, const Accuracy& before) {
  if (goal.max_drop) {
    const TaskResult* task = worst_task(before.tasks);
    if (task == nullptr) fail("--max-drop: {}", why_no_drop(before.tasks));
    if (task->labelled && task->kind != TaskKind::custom && task->reference <= goal.max_drop) {
      fail(
          "--max-drop: the float model's own {} is only {}, so any model would meet this goal. Check the labels and "
          "the preprocessing",
          task->metric, metric_text(*task, task->reference.value_or(0)));
    }
  }
  const std::vector<Task>& tasks = plan.outputs.tasks;
  const auto has_no_classes = [](const Task& task) {
    return task.kind == TaskKind::detect || task.kind == TaskKind::embed || task.kind == TaskKind::signal;
  };
  if (goal.min_agreement && !before.agreement)
    fail("--min-agreement: found no output that holds the scores of classes; use --max-drop or --min-sqnr");
  if (goal.min_agreement && !tasks.empty() && std::ranges::all_of(tasks, has_no_classes)) {
    fail(
        "--min-agreement: '{}' is read as the task {}, where a top class means nothing. Use --max-drop, or say --task "
        "classify",
        tasks.front().outputs.front(), to_string(tasks.front().kind));
  }
}

// The outputs whose error is measured, and then the others that a task reads.
std::vector<Pair> output_pairs(const Graph& reference, const Scorer& scorer, const Alignment& alignment,
                               const std::string& target_name) {
  std::vector<std::string> names = scorer.outputs();
  if (names.empty()) fail("{}: found no output with numbers to compare", reference.origin);
  for (const Task& task : scorer.tasks()) {
    std::ranges::copy_if(task.outputs, std::back_inserter(names), [&](const std::string& name) {
      return task.kind != TaskKind::ignore && std::ranges::count(names, name) == 0;
    });
  }
  std::vector<Pair> pairs;
  for (const std::string& name : names) {
    const auto pair = std::ranges::find(alignment.pairs, name, &Pair::reference);
    if (pair == alignment.pairs.end())
      fail("{}: found no partner for the output '{}', so a goal for it cannot be checked", target_name, name);
    pairs.push_back(*pair);
  }
  return pairs;
}

// Edits keep the names of a model's outputs, but not of all tensors before them.
void read_true_outputs(std::vector<Pair>& pairs, const Graph& target) {
  for (Pair& pair : pairs) {
    if (!target.is_output(pair.target) && target.is_output(pair.reference)) pair = {pair.reference, pair.reference};
  }
}

Judge judge_of_all(const Job& job, const Graph& reference, const Plan& plan, const Goal& goal) {
  // The other goals mean what the gates of their names do, so they know neither tasks nor padding.
  const Scorer scorer = goal.max_drop ? Scorer(reference, plan.outputs, job.tasks, job.state) : Scorer(reference);
  const TargetInfo& target = job.targets.back()->info();
  std::vector<Pair> outputs = output_pairs(reference, scorer, plan.stages.back().alignment, target.name);
  read_true_outputs(outputs, *target.graph);
  std::vector<StateLink> state = job.state;
  for (StateLink& link : state) {
    if (target.graph->is_output(link.output) && target.graph->find_input(link.input) != nullptr) continue;
    fail("{}: to feed state back, fix needs it to have the output '{}' and the input '{}'", target.name, link.output,
         link.input);
  }
  const auto fed = std::make_shared<FedSamples>(job.samples, Feeder(*target.graph, reference.inputs));
  const size_t count = job.samples->size();
  return {reference,
          scorer,
          goal.max_drop && !goal.min_sqnr_db ? Guide::tasks : Guide::outputs,
          std::move(outputs),
          first_samples(job.samples, count, job.state),
          first_samples(fed, count, state)};
}

Result inspect_on(Job job, const std::vector<size_t>& samples) {
  job.samples = std::make_shared<PickedSamples>(job.samples, samples);

  std::vector<Truth>& truths = job.tasks.labels.samples;
  const std::vector<Truth> all_truths = std::exchange(truths, {});
  for (size_t i = 0; i < samples.size() && !all_truths.empty(); ++i) truths.push_back(all_truths.at(samples[i]));
  if (job.tasks.metric) {
    // The user's function knows the samples by their places among all.
    job.tasks.metric = [&samples, metric = job.tasks.metric](const TensorMap& outputs, Sample sample,
                                                             const auto&... rest) {
      sample.index = samples.at(sample.index);
      return metric(outputs, sample, rest...);
    };
  }
  return run_job(job);
}

// What the built-in quantizer makes from these very inputs has no conversion fault to hunt for.
Faults faults_in(const FixOptions& options, const Job& job) {
  const bool is_sound =
      options.target.empty() && !setting(options.settings, builtin_option::calibration) && job.state.empty();
  return is_sound ? Faults::none : Faults::possible;
}

std::vector<Finding> findings_of(const StartingPoint& start, const SampleSplit& split, Faults faults) {
  if (start.device_findings) return *start.device_findings;
  return faults == Faults::none ? std::vector<Finding>() : inspect_on(start.job, split.search).findings;
}

std::shared_ptr<const EditableModel> editable_model(const Graph& reference, const TargetInfo& target,
                                                    const Alignment& alignment, const Judge& judge) {
  std::vector<WeightPair> weights = pair_weights(reference, *target.graph, alignment, target.computed_constants);
  relate_weights(reference, weights);
  const Graph graph = with_moves_on_real_values(*target.graph);
  const ValueInfos values = observe_values(graph, judge.stream().source->load(0).inputs);
  return std::make_shared<const EditableModel>(find_sites(reference, graph, values, alignment, weights));
}

Notes method_notes(const SampleSplit& split, const RepairRequest& request, const Graph& fixed) {
  Notes notes;
  if (split.search == split.held_out) {
    notes.gap("There is one sample, so it served both the search and these figures. Give more to hold some out.");
  } else {
    notes.fact("The search used {}, with the hardest among them. Before and after are measured on the other {}.",
               count_of(split.search.size(), "sample"), split.held_out.size());
  }
  notes.fact("Every gain was measured in simulation, by ONNX's arithmetic, until you rerun it on the device.");
  if (request.destination == Destination::runtime) {
    notes.fact(
        "Times are for ONNX Runtime on a CPU, which has no 16-bit kernels. For a device's, add --device-profile.");
  } else {
    notes.fact("Times are estimates from the {} profile.", request.rules.device.name);
  }
  if (std::ranges::any_of(fixed.nodes, [](const Node& node) { return is_synthetic(node.name); })) {
    notes.fact(
        "The target's integer or float16 operators are written out in fixed.onnx as float operators "
        "between roundings, with the same arithmetic.");
  }
  return notes;
}

void describe_run(const FixOptions& options, const StartingPoint& start, Result& result) {
  result.run.command = "fix";
  result.run.models = start.models;
  result.run.simulated = start.job.targets.back()->info().simulated;
  result.run.options = changed_options(to_json(options), to_json(FixOptions()));
  const Repair& repair = result.repair.value();
  const Gate goal{"goal", repair.goal_met, repair.verdict};
  result.gates = {options.max_drop ? goal : with_caveat(goal, result)};
  result.repair->verdict = result.gates.front().detail;
  result.float_mac_share.reset();
}

void save_fix(const Path& folder, const RepairedModel& repaired, Result& result) {
  FileTransaction transaction;
  std::vector<std::string>& files = result.repair.value().files;
  save_onnx(repaired.graph, folder / files.emplace_back(fixed_name), transaction);
  if (repaired.seven_bit_graph)
    save_onnx(*repaired.seven_bit_graph, folder / files.emplace_back(seven_bit_name), transaction);
  if (const std::optional<Graph> floats = repaired_float_model(*repaired.model, repaired.raised)) {
    save_onnx(*floats, folder / files.emplace_back(float_name), transaction);
    result.notes.fact("To convert again with a vendor's tool, give it {}, which holds the changed weights.",
                      float_name);
  }
  const std::vector<ExportedChange> changes = exported_changes(*repaired.model, repaired.raised);
  for (const Backend& backend : all_backends()) {
    for (const auto& [name, write] : backend.exports)
      transaction.write(folder / files.emplace_back(name), write(changes));
  }
  save_result(result, folder, transaction);
  transaction.commit();
}

Result run_fix(const FixOptions& options, Progress& progress, const InspectHooks& hooks) {
  RepairRequest request{.goal = goal_of(options),
                        .budget = budget_of(options.budget),
                        .rules = rules_for(options, {}),
                        .timing = options.timing,
                        .progress = &progress};
  check_writable(options.output);
  const StartingPoint start = open_starting_point(options, progress, hooks);
  const Job& job = start.job;
  if (!options.output.empty()) {
    for (const char* name : {fixed_name, seven_bit_name, float_name})
      require_replaceable(Path(options.output) / name, *job.reference);
  }
  const TargetInfo& info = job.targets.back()->info();
  const Graph reference = fold_constants(exact_form(*job.reference));
  const Plan plan = Comparison(job).make_plan();
  const Alignment& alignment = plan.stages.back().alignment;

  const Judge all = judge_of_all(job, reference, plan, request.goal);
  request.model = editable_model(reference, info, alignment, all);
  const EditableModel& model = *request.model;
  const Accuracy before = all.measure(model.folded);
  refuse_empty_goal(request.goal, plan, before);
  const Faults faults = faults_in(options, job);
  const bool needs_more = request.goal.min_agreement || !job.state.empty();
  const SampleSplit split =
      split_samples(model, all, before, needs_more ? most_search_samples_where_needed : most_search_samples, faults);
  const Judge search = all.part(split.search);
  const Judge held_out = all.part(split.held_out);

  request.search = &search;
  request.held_out = &held_out;
  request.search_start = part_of(before, split.search);
  // The second part of a stream starts afresh.
  request.held_out_start = job.state.empty() ? part_of(before, split.held_out) : held_out.measure(model.folded);
  request.known_us = start.known_us;
  request.findings_from_device = start.device_findings.has_value();
  request.rules = rules_for(options, start);
  request.rules.findings = findings_of(start, split, faults);
  Notes format_notes;
  // It is the device's choice of input, which no repair changes, and which the model here does not show.
  if (std::erase_if(request.rules.findings,
                    [](const Finding& finding) { return finding.pattern == pattern::colour_format; }) > 0)
    format_notes.gap(
        "The device's input format loses colour. That loss is not in these figures, and comes on top of them.");
  if (info.kind == "onnx" && !setting(options.settings, builtin_option::device_profile))
    request.destination = Destination::runtime;
  const RepairedModel repaired = repair_model(request);

  Job after = job;
  after.targets = {make_onnx_target(repaired.inlined_graph, fixed_name, {}, reference.inputs)};
  after.diagnose = options.diagnose;
  after.timing = options.timing;
  Result result = inspect_on(after, split.held_out);
  result.repair = repaired.repair;
  result.repair->search_samples.assign(split.search.begin(), split.search.end());
  for (const auto& notes : {repaired.notes, start.notes, format_notes, method_notes(split, request, repaired.graph)}) {
    result.notes.add_in_front(notes);
  }
  result.notes.add(info.notes, "The starting model: ");
  describe_run(options, start, result);
  if (hooks.amend) hooks.amend(result);
  require_unchanged_files();
  if (!options.output.empty()) save_fix(options.output, repaired, result);
  return result;
}

}  // namespace

Result fix(const FixOptions& options, Progress& progress, const InspectHooks& hooks) {
  Result result;
  with_threads(options.threads, [&] { result = (options.faster ? fix_speed : run_fix)(options, progress, hooks); });
  return result;
}

}  // namespace layerscope
