#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "diagnose/rewrites/rewrites.h"
#include "engine/comparison.h"
#include "engine/sample_totals.h"
#include "engine/task_steps.h"
#include "formats/onnx/onnx_file.h"
#include "model/channels.h"
#include "model/topology.h"
#include "runtime/evaluate.h"
#include "runtime/exact.h"

namespace layerscope {
namespace {

// Probing stops at whichever comes first. Pairing without a graph rests on values, so it may take more.
constexpr size_t most_probe_samples = 4;
constexpr size_t graph_probe_bytes = size_t{16} << 20;
constexpr size_t list_probe_bytes = size_t{128} << 20;

size_t bytes_of(const TensorMap& tensors) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.bytes().size();
  return bytes;
}

NameSet random_tensors(const Graph& graph) {
  NameSet random;
  for (const Node& node : graph.nodes) {
    const auto is_tainted = [&](const std::string& name) { return random.contains(name); };
    if (is_random(node, graph) || (!random.empty() && std::ranges::any_of(tensors_read(node), is_tainted))) {
      random.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  return random;
}

// Takes out the pairs that must get no figures, each with its reason.
void drop_unusable_pairs(const Job& job, const Graph& reference, const Probe& probe, Alignment& alignment) {
  const Topology topology(reference);
  const NameSet random = random_tensors(reference);
  for (const auto& [name, tensor] : probe.reference.front()) {
    if (!tensor.is_numeric() && tensor.dtype() != DType::string) {
      alignment.absent[name] = {Status::not_comparable, std::string("it is ") + tensor.opaque_kind()};
    } else if (random.contains(name)) {
      alignment.absent[name] = {Status::not_comparable, "it depends on random numbers, which differ in every run"};
    } else if (!job.selects(name, topology.producer(name))) {
      alignment.absent[name] = {Status::not_comparable, "left out by --include or --exclude"};
    }
  }
  std::erase_if(alignment.pairs, [&](const Pair& pair) {
    const auto absence = alignment.absent.find(pair.reference);
    return is_synthetic(pair.reference) ||
           (absence != alignment.absent.end() && absence->second.status == Status::not_comparable);
  });
}

void require_pairs(const Graph& reference, const TargetInfo& target, const Probe& probe, const Alignment& alignment) {
  const auto gives_figures = [&](const Pair& pair) {
    if (reference.find_input(pair.reference) != nullptr && !reference.is_output(pair.reference)) return false;
    for (size_t sample = 0; sample < probe.target.size(); ++sample) {
      const std::optional<Tensor> theirs = read_pair(pair, probe.reference[sample], probe.target[sample]);
      if (theirs && theirs->shape() == probe.reference[sample].at(pair.reference).shape()) return true;
    }
    // A tensor that was named outright is worth a row even if its size is wrong, as a list of boxes often is.
    return (reference.is_output(pair.reference) && pair.target == pair.reference) || pair.paired_by == PairedBy::name ||
           pair.paired_by == PairedBy::user;
  };
  if (std::ranges::any_of(alignment.pairs, gives_figures)) return;
  const std::string& output = reference.outputs.front().name;
  const auto absence = alignment.absent.find(output);
  if (absence != alignment.absent.end() && absence->second.status == Status::not_comparable) {
    fail("{}: it has no tensor that can be compared; of its output '{}': {}", reference.origin, output,
         absence->second.reason);
  }
  fail(
      "{}: none of its tensors could be paired with those of {} (it has {}). Check that it comes from this model and "
      "these inputs, or name pairs with --map",
      target.path.empty() ? target.name : target.path, reference.origin, list_some(alignment.unpaired_targets, 3));
}

// Wide enough for both sides and the encoding, with room for samples that the probe did not see.
std::optional<ValueRange> plot_range(const Pair& pair, const Probe& probe) {
  std::optional<ValueRange> range;
  const auto cover = [&](const std::optional<ValueRange>& more) {
    if (more && std::isfinite(more->max - more->min)) widen(range, more);
  };
  for (size_t sample = 0; sample < probe.target.size(); ++sample) {
    const Tensor ours = rescaled(probe.reference[sample].at(pair.reference), pair.rescaling);
    const auto theirs = probe.target[sample].find(pair.target);
    if (!is_float(ours.dtype()) || theirs == probe.target[sample].end() || !theirs->second.is_numeric()) continue;
    const Figures figures = compare(ours, apply_reading(pair.reading, theirs->second, ours.shape()));
    cover(figures.reference_range);
    if (figures.masked == 0) cover(figures.target_range);
  }
  if (!range) return range;
  const double width = range->max > range->min ? range->max - range->min : std::max(std::abs(range->max), 1.0);
  const ValueRange seen = *range;
  cover(ValueRange{seen.min == 0 ? 0 : seen.min - width / 8, seen.max + width / 8});
  if (pair.encoding && pair.encoding->is_per_tensor()) {
    // A far wider encoding would squeeze all values into one bin.
    const auto [low, high] = pair.encoding->range();
    cover(ValueRange{std::max(low, seen.min - width), std::min(high, seen.max + width)});
  }
  return range;
}

void check_overrides(const Graph& reference, const PairOverrides& overrides, const TensorMap& tensors) {
  for (const auto& [ours, theirs] : overrides) {
    if (!tensors.contains(ours)) fail("the map names '{}', but {} computes no such tensor", ours, reference.origin);
  }
}

std::vector<std::string> every_tensor(const TargetInfo& info) {
  if (info.form() == TargetForm::graph) return observable_tensors(*info.graph);
  std::vector<std::string> names;
  for (const TargetTensor& tensor : info.tensors) names.push_back(tensor.name);
  return names;
}

// If a device fails on the way, the samples that it finished are enough for a plan; the sample loop then meets the
// failure again, and keeps them.
std::vector<TensorMap> run_in_batches(Target& target, std::span<const Sample> samples) {
  std::vector<TensorMap> results;
  const size_t batch = target.info().concurrent ? samples.size() : std::max<size_t>(target.info().batch_size, 1);
  try {
    while (results.size() < samples.size()) {
      const std::vector<TensorMap> more =
          run_some(target, samples.subspan(results.size(), std::min(batch, samples.size() - results.size())));

      results.insert(results.end(), more.begin(), more.end());
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::device || results.empty()) throw;
  }
  return results;
}

}  // namespace

bool Job::selects(const std::string& tensor, const Node* producer) const {
  const auto matches = [&](const std::string& pattern) {
    return glob_match(pattern, tensor) || glob_match(pattern, producer->label());
  };
  return producer == nullptr || reference->is_output(tensor) ||
         ((include.empty() || std::ranges::any_of(include, matches)) && std::ranges::none_of(exclude, matches));
}

Comparison::Comparison(const Job& job) : job_(&job) {
  if (!job.reference) return;
  reference_ = fold_constants(exact_form(*job.reference));

  notes_ = job.reference->notes;
  if (!job.samples) return;
  sample_count_ = job.samples->size();
  for (const auto& target : job.targets) {
    const std::optional<size_t> recorded = target->info().sample_count;
    if (!recorded || *recorded == 0 || *recorded >= sample_count_) continue;
    notes_.gap(
        "{} holds {}, but the inputs hold {}; only the first {} were compared. With --limit {} "
        "the run counts as whole",
        target->info().name, count_of(*recorded, "sample"), job.samples->size(), *recorded, *recorded);
    sample_count_ = *recorded;
    lacks_samples_ = true;
  }
}

void Comparison::prepare_targets(std::span<const Sample> first_samples) {
  if (std::exchange(prepared_, true)) return;
  for (const auto& target : job_->targets) target->prepare(first_samples);
}

std::vector<Sample> Comparison::probe_reference(Probe& probe, TaskPlan& outputs) {
  const bool all_graphs =
      std::ranges::all_of(job_->targets, [](const auto& target) { return target->info().form() == TargetForm::graph; });
  const Session session(reference_, observable_tensors(reference_));
  std::vector<Sample> samples;
  size_t bytes = 0;
  while (samples.size() < std::min(sample_count_, most_probe_samples) &&
         bytes < (all_graphs ? graph_probe_bytes : list_probe_bytes)) {
    Sample& sample = samples.emplace_back(job_->samples->load(samples.size()));
    for (const StateLink& link : job_->state) {
      if (samples.size() > 1 && !sample.starts_stream)
        sample.inputs[link.input] = probe.reference.back().at(link.output);
    }
    bytes += bytes_of(probe.reference.emplace_back(session.run(sample.inputs, sample.name)));
  }
  values_ = describe_values(reference_, probe.reference.front());
  outputs = plan_tasks(*job_, session, probe.reference, sample_count_);
  return samples;
}

Plan Comparison::make_plan() {
  Plan plan{.stages = std::vector<StagePlan>(job_->targets.size())};
  if (sample_count_ == 0) return plan;
  job_->progress->start("Pairing tensors", 0);
  Probe probe;
  std::vector<Sample> samples = probe_reference(probe, plan.outputs);
  check_overrides(reference_, job_->overrides, probe.reference.front());
  prepare_targets(samples);
  const std::map<std::string, int64_t> axes = channel_axes(reference_, *values_);
  plan.sample_bytes = static_cast<int64_t>(bytes_of(probe.reference.front()));
  std::optional<size_t> model_stage;
  for (size_t stage = 0; stage < plan.stages.size(); ++stage) {
    Target& target = *job_->targets[stage];
    if (!target.info().has_values()) continue;
    target.select(every_tensor(target.info()));
    probe.target = run_in_batches(target, samples);
    samples.resize(probe.target.size());
    probe.reference.resize(probe.target.size());
    plan.sample_bytes += static_cast<int64_t>(bytes_of(probe.target.front()));
    const TargetInfo& info = target.info();
    probe.target_constants = info.computed_constants;
    const PairOverrides overrides = stage + 1 == plan.stages.size() ? job_->overrides : PairOverrides();
    auto& [alignment, stats] = plan.stages[stage];
    Notes notes;
    const std::vector<TargetTensor> listed =
        model_stage ? described_by_model(info.tensors, probe.target.front(), job_->targets[*model_stage]->info(),
                                         plan.stages[*model_stage].alignment, notes)
                    : info.tensors;
    alignment = info.form() == TargetForm::graph ? align_by_structure(reference_, *info.graph, probe, overrides)
                                                 : align_by_evidence(reference_, listed, probe, overrides);
    alignment.notes.add(notes);
    if (!info.stored_tensors.empty()) model_stage = stage;
    drop_unusable_pairs(*job_, reference_, probe, alignment);
    require_pairs(reference_, info, probe, alignment);
    find_rescalings(reference_, *values_, info.graph.get(), probe, alignment);
    stats.resize(alignment.pairs.size());
    parallel_for(stats.size(), [&](size_t index) {
      const Pair& pair = alignment.pairs[index];
      stats[index].encoding = pair.encoding;
      if (axes.contains(pair.reference)) stats[index].channel_axis = axes.at(pair.reference);
      stats[index].plot_range = plot_range(pair, probe);
    });
  }
  if (std::ranges::all_of(plan.stages, [](const StagePlan& stage) { return stage.stats.empty(); })) sample_count_ = 0;
  job_->progress->finish();
  return plan;
}

const ValueInfos& Comparison::values() {
  if (!values_) {
    values_ = job_->samples ? observe_values(reference_, job_->samples->load(0).inputs) : infer_values(reference_);
  }
  return *values_;
}

Result run_job(const Job& job) {
  Comparison comparison(job);
  const Plan plan = comparison.make_plan();
  return comparison.conclude(plan, comparison.accumulate(plan, 0, comparison.sample_count()));
}

}  // namespace layerscope
