#include "commands/inspect.h"

#include <algorithm>

#include <cstdio>
#include "base/json.h"
#include "base/parallel.h"
#include "commands/add_roofline.h"
#include "commands/idle_flags.h"
#include "commands/open_job.h"
#include "commands/run_record.h"
#include "commands/shard_file.h"
#include "device/fetch.h"
#include "engine/comparison.h"
#include "model/operators.h"
#include "report/html.h"
#include "report/layers_csv.h"
#include "report/summary.h"
#include "speed/findings/findings.h"

namespace layerscope {
namespace {

bool quantizes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return is(node, trait::encodes | trait::encodes_dynamically); });
}

bool seems_swapped(const Job& job) {
  const auto is_float_model = [](const auto& target) {
    return target->info().form() == TargetForm::graph && !quantizes(*target->info().graph);
  };
  return job.reference && quantizes(*job.reference) && std::ranges::all_of(job.targets, is_float_model);
}

void finish_result(const char* command, InspectOptions options, const Job& job, const InspectHooks& hooks,
                   Result& result) {
  Notes notes;
  if (seems_swapped(job)) {
    notes.gap(
        "The reference is quantized and the target is not. The float model should come first: in this order, rounding "
        "is taken for a fault.");
  }
  notes.add(unused_settings(job, options.settings));
  notes.add(idle_flags(options, job, result));
  result.notes.add_in_front(notes);
  add_roofline(result, options.settings);
  add_speed_findings(result, profile_of(result, options.settings));
  result.run.command = command;
  options.model = public_form(options.model);
  for (std::string& target : options.targets) target = public_form(target);
  result.run.options = changed_options(to_json(options), to_json(InspectOptions()));
  if (hooks.amend) hooks.amend(result);
}

void save_run(const InspectOptions& options, const Job& job, const Result& result, FileTransaction& transaction) {
  if (!options.gates.junit.empty() && !result.gates.empty())
    transaction.write(options.gates.junit, format_junit(result.gates));
  if (!options.output.empty()) {
    for (const auto& target : job.targets) target->save(options.output, transaction);
    save_result(result, options.output, transaction);
  }
  transaction.commit();
}

Result gate_and_save(const char* command, const InspectOptions& options, const Job& job, const InspectHooks& hooks,
                     const Gates& gates, Result result) {
  finish_result(command, options, job, hooks, result);
  result.gates = gates.check(result);
  FileTransaction transaction;
  save_run(options, job, result, transaction);
  return result;
}

SavedPlan plan_for_shards(const InspectOptions& options, const Job& job, Comparison& comparison) {
  const SavedPlan current = identify(options, job, comparison.sample_count());
  const auto make = [&] {
    SavedPlan made = current;
    made.plan = comparison.make_plan();
    return made;
  };
  if (options.plan.empty()) return make();
  SavedPlan saved = shared_plan(options.plan, make);
  require_same_job(saved, current, options.plan);
  return saved;
}

Result run_shard(const InspectOptions& options, const Job& job, const InspectHooks& hooks) {
  Shard shard = parse_shard_flag(options.shard);
  if (!job.state.empty()) fail("--shard cannot split a stream: with --state, each sample depends on all before it");
  if (options.output.empty()) fail("--shard needs an output folder");
  Comparison comparison(job);
  shard.options = options;
  shard.plan = plan_for_shards(options, job, comparison);
  shard.end_samples = hash_end_samples(shard, *job.samples);
  shard.totals = comparison.accumulate(shard.plan.plan, shard.first(), shard.stop());
  Result result = comparison.conclude(shard.plan.plan, shard.totals, Depth::figures);
  shard.complete = !result.run.failure;
  result.notes.fact("This is shard {}; `layerscope merge` gives the diagnosis, times and gates.", options.shard);
  finish_result("inspect", options, job, hooks, result);
  FileTransaction transaction;
  transaction.write(Path(options.output) / shard_file_name, shard_to_json(shard));
  save_run(options, job, result, transaction);
  return result;
}

Result run_inspect(const InspectOptions& options, Progress& progress, const InspectHooks& hooks) {
  check_writable(options.output);
  if (!options.shard.empty()) return run_shard(options, open_job(options, progress, hooks), hooks);
  if (!options.plan.empty()) fail("--plan needs --shard");
  const Gates gates(options.gates);
  const Job job = open_job(options, progress, hooks);
  return gate_and_save("inspect", options, job, hooks, gates, run_job(job));
}

// Sets the members that `given` sets, so that asking for one more gate never drops another.
void add_gate_options(const GateOptions& given, GateOptions& gates) {
  const Json unset = to_json(GateOptions());
  Json members = to_json(given);
  for (auto member = unset.begin(); member != unset.end(); ++member) {
    if (members.at(member.key()) == *member) members.erase(member.key());
  }
  from_json(members, gates, "gates");
}

Result run_merge(const MergeOptions& merging, Progress& progress, const InspectHooks& hooks) {
  check_writable(merging.output);
  const std::vector<Shard> shards = load_shards(merging.shards);
  InspectOptions options = shards.front().options;
  options.output = merging.output;
  options.shard = options.plan = "";
  for (const Shard& shard : shards) add_gate_options(shard.options.gates, options.gates);
  add_gate_options(merging.gates, options.gates);
  const Gates gates(options.gates);
  const Job job = open_job(options, progress, hooks);
  Comparison comparison(job);
  require_same_job(shards.front().plan, identify(options, job, comparison.sample_count()), merging.shards.front());
  Totals totals;
  for (const Shard& shard : shards) {
    if (shard.end_samples != hash_end_samples(shard, *job.samples))
      fail("shard {}/{} was made from other inputs than the first shard's paths hold now", shard.number, shard.count);
    totals.merge(shard.totals);
  }
  return gate_and_save("merge", options, job, hooks, gates, comparison.conclude(shards.front().plan.plan, totals));
}

}  // namespace

Result inspect(const InspectOptions& options, Progress& progress, const InspectHooks& hooks) {
  Result result;
  with_threads(options.threads, [&] { result = run_inspect(options, progress, hooks); });
  return result;
}

Result merge(const MergeOptions& options, Progress& progress, const InspectHooks& hooks) {
  Result result;
  with_threads(options.threads, [&] { result = run_merge(options, progress, hooks); });
  return result;
}

int conclude_run(const Result& result, const std::string& output, Progress& progress, const char* report) {
  progress.finish();
  std::fputs(format_summary(result).c_str(), stdout);
  std::fflush(stdout);
  progress.message("\nReport: " + (Path(output) / report).string());
  if (result.run.failure) progress.message("layerscope: " + *result.run.failure);
  return exit_status(result);
}

void save_result(const Result& result, const Path& folder, FileTransaction& transaction) {
  const std::string json = result_to_json(result);
  transaction.write(folder / "layers.csv", format_layers_csv(result));
  transaction.write(folder / "report.html", render_html({json}));
  transaction.write(folder / "result.json", json);
}

}  // namespace layerscope
