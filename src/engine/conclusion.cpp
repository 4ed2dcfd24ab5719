#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "diagnose/rewrites/rewrites.h"
#include "engine/bodies.h"
#include "engine/comparison.h"
#include "engine/model_graph.h"
#include "engine/rows.h"
#include "engine/task_steps.h"
#include "tensor/memory.h"

namespace layerscope {
namespace {

FiguresByName figures_by_name(const StagePlan& plan, const std::vector<PairStats>& stats, bool keep_empty) {
  FiguresByName figures;
  for (size_t index = 0; index < stats.size(); ++index) {
    Figures found = stats[index].figures(plan.stats.at(index));
    if (keep_empty || found.samples + found.shape_mismatches > 0) {
      figures[plan.alignment.pairs.at(index).reference] = std::move(found);
    }
  }
  return figures;
}

// How many of the samples that were run a stage had values for: a folder of dumps may have lost some.
int64_t samples_shown(const FiguresByName& figures, int64_t samples_run) {
  int64_t most = 0;
  for (const auto& [name, of] : figures) most = std::max(most, of.samples + of.shape_mismatches);
  return most > 0 ? most : samples_run;
}

// The samples in which something rare happened: NaN or Inf first, then those far worse than their tensor's usual.
std::vector<size_t> unusual_samples(const Plan& plan, const std::vector<StageCase>& stages) {
  constexpr double rare_gap_db = 10;
  constexpr size_t most = 3;
  std::vector<std::pair<double, size_t>> ranked;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (const Pair& pair : plan.stages[stage].alignment.pairs) {
      const Figures& figures = stages[stage].against_reference.at(pair.reference);
      if (figures.first_non_finite_mismatch) {
        ranked.emplace_back(std::numeric_limits<double>::lowest(), figures.first_non_finite_mismatch->sample);
      } else if (figures.sqnr_db && figures.worst_sample && figures.worst_sample->sqnr_db) {
        const double gap = *figures.sqnr_db - *figures.worst_sample->sqnr_db;
        if (gap > rare_gap_db) ranked.emplace_back(-gap, figures.worst_sample->index);
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, size_t>::first);
  std::vector<size_t> indices;
  for (const auto& [rank, index] : ranked) {
    if (indices.size() < most && std::ranges::count(indices, index) == 0) indices.push_back(index);
  }
  return indices;
}

void fill_time_shares(std::vector<Layer>& layers) {
  const auto amount = [](const Timing& timing) { return timing.time_us ? *timing.time_us : timing.cycles.value_or(0); };
  const auto kind = [](const Timing& timing) {
    return std::tuple(timing.source, timing.side, timing.time_us.has_value());
  };
  std::map<std::tuple<std::string, std::string, bool>, double> sums;
  for (const Layer& layer : layers) {
    for (const Timing& timing : layer.times) sums[kind(timing)] += amount(timing);
  }
  for (Layer& layer : layers) {
    for (Timing& timing : layer.times) {
      if (sums[kind(timing)] > 0) timing.share = amount(timing) / sums[kind(timing)];
    }
  }
}

void name_samples(const Job& job, Result& result) {
  constexpr size_t most = 16;  // Each costs a load.
  const auto name = [&](int64_t index) {
    const std::string key = std::to_string(index);
    if (result.sample_names.size() < most && !result.sample_names.contains(key) && index >= 0 &&
        std::cmp_less(index, job.samples->size())) {
      result.sample_names[key] = job.samples->load(index).name;
    }
  };
  for (const Finding& finding : result.findings) name(finding.sample.value_or(-1));
  for (const auto* rows : {&result.outputs, &result.tensors}) {
    for (const TensorRow& row : *rows) name(row.worst_sample ? row.worst_sample->index : -1);
  }
}

}  // namespace

SampleSides Comparison::sample_for_diagnosis(size_t index) const {
  if (job_->state.empty()) return {job_->targets.size() + 1, job_->samples->load(index)};
  return stream_samples_.contains(index) ? stream_samples_.at(index) : SampleSides();
}

void Comparison::add_diagnosis(const Plan& plan, const Totals& totals, std::vector<StageCase> stages,
                               std::vector<BodyFindings> bodies, Result& result) {
  std::vector<size_t> picked;
  for (const BadSample& sample : totals.worst) picked.push_back(sample.index);
  const std::vector<size_t> unusual = unusual_samples(plan, stages);
  for (const size_t index : unusual) {
    // The most unusual comes before the second worst, for a diagnosis that looks at few.
    if (std::ranges::count(picked, index) == 0)
      picked.insert(index == unusual.front() && !picked.empty() ? picked.begin() + 1 : picked.end(), index);
  }
  Case evidence{.reference = &reference_,
                .values = &values(),
                .scorer = &scorer_,
                .samples_run = static_cast<size_t>(totals.samples),
                .has_rare_errors = !unusual.empty(),
                .state = job_->state,
                .options = job_->diagnosis,
                .output_folder = job_->output_folder,
                .progress = job_->progress};
  const auto add = [&](size_t index) {
    const SampleSides sides = sample_for_diagnosis(index);
    if (sides.empty()) return;
    evidence.samples.push_back(sides.front());
    for (size_t stage = 0; stage < stages.size(); ++stage) stages[stage].samples.push_back(sides[stage + 1]);
  };
  std::ranges::for_each(picked, add);
  evidence.picked_samples = evidence.samples.size();
  // Large inputs are kept in smaller numbers, so that they stay a small part of the peak memory.
  constexpr size_t fewest_spread = 8;
  const size_t allowance = std::max<size_t>(plan.sample_bytes / 16, size_t{1} << 20);
  size_t kept = 0;
  size_t bytes = 0;
  for (const size_t index : spread_indices(totals.samples)) {
    if (kept >= fewest_spread && bytes > allowance) break;
    if (std::ranges::count(picked, index) > 0) continue;
    add(index);
    kept += 1;
    for (const auto& [name, tensor] : evidence.samples.back().inputs) bytes += tensor.bytes().size();
  }
  std::erase_if(stages, [](const StageCase& stage) { return stage.alignment->pairs.empty(); });
  evidence.stages = std::move(stages);
  evidence.bodies = std::move(bodies);
  diagnose(evidence, result);
}

void Comparison::add_deployment(const Plan& plan, bool timing, Result& result) {
  DeploymentRequest request{
      .reference = job_->reference.get(), .samples = job_->samples.get(), .timing = timing, .progress = job_->progress};
  if (job_->reference) {
    request.values = &values();
    request.regions = paired_regions(*job_->reference, plan.stages.back().alignment);
  }
  job_->progress->start(timing ? "Timing layers" : "Reading layers", 0);
  Deployment deployment = job_->targets.back()->deployment(request);
  // Bare dumps have the layers of the model file that they were made from.
  for (size_t stage = plan.stages.size() - 1; stage-- > 0 && deployment.layers.empty();) {
    if (job_->targets[stage]->info().stored_tensors.empty()) continue;
    request.regions = paired_regions(*job_->reference, plan.stages[stage].alignment);
    deployment = job_->targets[stage]->deployment(request);
  }
  job_->progress->finish();
  result.device = deployment.device;
  result.generic_device = deployment.generic_device;
  result.compiler = deployment.compiler;
  result.declared_task = deployment.declared_task;
  result.acceleration = deployment.acceleration;
  result.float_mac_share = deployment.float_mac_share;
  result.subgraphs = std::move(deployment.subgraphs);
  result.layers = std::move(deployment.layers);
  result.total_times = std::move(deployment.totals);
  result.notes.add(deployment.notes);
  fill_time_shares(result.layers);
}

Result Comparison::conclude(const Plan& plan, const Totals& totals, Depth depth) {
  if (!prepared_ && totals.samples > 0) prepare_targets(std::vector{job_->samples->load(0)});
  adopt(plan);
  Result result{.run = {.version = version()}, .samples = totals.samples};
  const size_t count = job_->targets.size();
  std::vector<StageCase> stages(count);
  std::vector<std::vector<WeightPair>> weights(count);
  size_t last = count - 1;  // The stage that the rows describe: the last with values.
  bool lost_samples = false;
  if (job_->reference) result.run.models.push_back({"reference", reference_.origin, reference_.sha256});
  for (size_t index = 0; index < count; ++index) {
    const TargetInfo& info = job_->targets[index]->info();
    const StagePlan& planned = plan.stages.at(index);
    StageCase& stage = stages[index] = {job_->targets[index].get(), &planned.alignment, &weights[index]};
    if (totals.samples > 0 && !planned.stats.empty()) {
      stage.against_reference = figures_by_name(planned, totals.stages.at(index).against_reference, true);
      stage.against_previous = figures_by_name(planned, totals.stages.at(index).against_previous, false);
      if (info.form() == TargetForm::graph)
        weights[index] = pair_weights(reference_, *info.graph, planned.alignment, info.computed_constants);
      relate_weights(reference_, weights[index]);
      std::ranges::move(list_rewrites(reference_, info.name, planned.alignment, weights[index]),
                        std::back_inserter(result.rewrites));
      last = index;
      result.samples = samples_shown(stage.against_reference, totals.samples);
      lost_samples = lost_samples || result.samples < totals.samples;
    }
    const bool has_previous = totals.samples > 0 && !totals.stages.at(index).against_previous.empty();
    result.stages.push_back(summarize_stage(info, reference_, scorer_, stage.against_reference,
                                            has_previous ? &stage.against_previous : nullptr));
    result.run.models.push_back({"target", info.path.empty() ? info.name : info.path, info.sha256});
    if (index == last) result.run.simulated = info.simulated;
  }
  if (job_->reference) {
    add_tensor_rows(*job_, values(), plan.stages[last].alignment, stages[last].against_reference, result);
    if (totals.samples > 0) add_task_results(*job_, scorer_, totals, result);
    if (!job_->tasks.previews) drop_sample_data(result);
    result.weights = weight_rows(reference_, weights[last]);
    result.unpaired_targets = plan.stages[last].alignment.unpaired_targets;
    result.graph = describe_graph(*job_->reference, values());
  } else {
    result.graph = job_->targets.back()->source_graph();
  }

  std::vector<BodyFindings> bodies;
  if (depth == Depth::whole && totals.samples > 0)
    bodies = examine_bodies(*job_, job_->targets[last]->info(), plan.stages[last].alignment, result);
  // What was measured is kept when a device fails at this late stage.
  const auto unless_device_fails = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::device || totals.samples == 0) throw;
      if (!failure_) failure_ = error.what();
    }
  };
  unless_device_fails([&] { add_deployment(plan, job_->timing && depth == Depth::whole && !failure_, result); });
  if (job_->diagnose && depth == Depth::whole && !failure_ && totals.samples > 0) {
    unless_device_fails([&] { add_diagnosis(plan, totals, std::move(stages), std::move(bodies), result); });
  }
  if (totals.samples > 0) name_samples(*job_, result);

  Notes notes = job_->samples ? job_->samples->notes() : Notes();
  notes.add(notes_);
  notes.add(plan.outputs.notes);
  for (size_t index = 0; index < count; ++index) {
    notes.add(job_->targets[index]->info().notes);
    notes.add(plan.stages[index].alignment.notes);
  }
  if (const int64_t hidden = result.coverage.unexamined_nodes; hidden > 0) {
    notes.gap("{} inside If, Loop or Scan bodies went unexamined; only the bodies' results were compared",
              count_of(hidden, "node"));
  }
  notes.add(result.notes);
  result.notes = std::move(notes);
  release_spare_blocks();
  result.run.failure = failure_;
  result.run.partial = failure_ || lacks_samples_ || lost_samples || std::cmp_less(totals.samples, sample_count_);
  return result;
}

}  // namespace layerscope
