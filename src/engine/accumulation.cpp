#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/comparison.h"
#include "engine/sample_totals.h"
#include "tensor/convert.h"

namespace layerscope {

// The one sample loop.
class Accumulator {
 public:
  Accumulator(Comparison& comparison, const Plan& plan)
      : comparison_(&comparison), job_(comparison.job_), plan_(&plan), reference_(comparison.reference_, taps()) {
    for (size_t stage = 0; stage < plan.stages.size(); ++stage) {
      std::vector<std::string> wanted;
      for (const Pair& pair : plan.stages[stage].alignment.pairs) wanted.push_back(pair.target);
      if (wanted.empty()) continue;
      job_->targets[stage]->select(wanted);
      stages_.push_back(stage);
    }
  }

  void run(size_t first, size_t last) {
    if (!job_->state.empty()) return run_stream(first, last);
    size_t batch = 0;
    for (const size_t stage : stages_) {
      const TargetInfo& info = job_->targets[stage]->info();
      if (!info.concurrent) batch = std::max({batch, info.batch_size, size_t{1}});
    }
    if (batch == 0) return run_concurrently(first, last - first, {}, {});
    while (first < last) first += run_batch(first, std::min(batch, last - first));
  }

  void add_previews() {
    for (size_t task = 0; task < totals.tasks.size(); ++task) {
      for (ChangedSample& sample : totals.tasks[task].changed) {
        if (changed_.contains(sample.index))
          sample.preview = comparison_->scorer_.preview(task, changed_.at(sample.index));
      }
    }
  }

  Totals totals;

 private:
  using StageValues = std::vector<std::vector<TensorMap>>;  // By stage, then by sample.

  std::vector<std::string> taps() const {
    std::vector<std::string> names;
    for (const StagePlan& stage : plan_->stages) {
      for (const Pair& pair : stage.alignment.pairs) names.push_back(pair.reference);
    }
    for (const StateLink& link : job_->state) names.push_back(link.output);
    return names;
  }

  // Each thread holds one sample's tensors, so a large model runs on fewer.
  size_t samples_in_flight() const {
    constexpr int64_t memory_budget = int64_t{4} << 30;
    const int64_t affordable = memory_budget / std::max<int64_t>(plan_->sample_bytes, 1);
    return std::clamp<int64_t>(affordable, 1, job_->on_sample ? thread_count() : 4 * thread_count());
  }

  Observed start(const Sample& sample) const {
    Observed observed{.sample = sample, .stages = std::vector<TensorMap>(plan_->stages.size())};
    const Labels& labels = job_->tasks.labels;
    if (labels.kind == LabelKind::classes) observed.label = labels.samples.at(sample.index).label;
    return observed;
  }

  TensorMap run_one(size_t stage, const Sample& sample) const {
    Target& target = *job_->targets[stage];
    TensorMap values = run_some(target, {&sample, 1})[0];
    // The outputs that count are those that the user would get.
    for (const TensorMap& outputs :
         target.info().on_provider ? target.run_deployed({&sample, 1}) : std::vector<TensorMap>()) {
      for (const auto& [name, value] : outputs) values[name] = value;
    }
    return values;
  }

  // Drawing is slow, so it waits until it is known which samples changed most.
  void keep_if_changed(const Answers& answers) {
    changed_[static_cast<int64_t>(answers.sample.index)] = answers;
    std::erase_if(changed_, [&](const auto& kept) {
      for (size_t task = 0; task < totals.tasks.size(); ++task) {
        if (comparison_->scorer_.has_previews(task) &&
            std::ranges::count(totals.tasks[task].changed, kept.first, &ChangedSample::index) > 0)
          return false;
      }
      return true;
    });
  }

  // Compares now, and returns what must happen in the samples' order.
  std::function<void()> finish(const Sample& sample, const Observed& observed) {
    std::function<void()> notify;
    if (job_->on_sample) {
      TensorMap target;
      for (const Pair& pair : plan_->stages[stages_.back()].alignment.pairs) {
        if (auto value = read_pair(pair, observed.reference, observed.stages[stages_.back()]))
          target[pair.reference] = *value;
      }
      notify = [this, sample, reference = observed.reference, target] { job_->on_sample(sample, reference, target); };
    }
    const Answers answers = answers_of(*plan_, job_->reference->outputs, observed);
    return [this, notify, answers, more = compare_sample(*plan_, comparison_->scorer_, observed, answers)] {
      totals.merge(more);
      keep_if_changed(answers);
      if (notify) notify();
      job_->progress->advance(1);
    };
  }

  // `samples` and `ready` hold what a batch has already loaded and run, if anything.
  void run_concurrently(size_t first, size_t count, const std::vector<Sample>& samples, const StageValues& ready) {
    ordered_pipeline(count, samples_in_flight(), [&](size_t offset) {
      const Sample sample = samples.empty() ? job_->samples->load(first + offset) : samples[offset];
      Observed observed = start(sample);
      observed.reference = reference_.run(sample.inputs, sample.name);
      for (const size_t stage : stages_) {
        observed.stages[stage] = ready.empty() || ready[stage].empty() ? run_one(stage, sample) : ready[stage][offset];
      }
      return finish(sample, observed);
    });
  }

  // Returns how many samples it finished: a failing device may deliver fewer than asked.
  size_t run_batch(size_t first, size_t count) {
    std::vector<Sample> samples(count);
    parallel_for(count, [&](size_t offset) { samples[offset] = job_->samples->load(first + offset); });
    StageValues ready(plan_->stages.size());
    for (const size_t stage : stages_) {
      Target& target = *job_->targets[stage];
      if (target.info().concurrent) continue;
      ready[stage] = run_some(target, samples);
      samples.resize(std::min(samples.size(), ready[stage].size()));
    }
    run_concurrently(first, samples.size(), samples, ready);
    return samples.size();
  }

  // Each side's state for the next sample. A target that does not show its own gets the reference's.
  std::vector<TensorMap> next_state(const Observed& observed) const {
    std::vector<TensorMap> state(plan_->stages.size() + 1);
    for (const StateLink& link : job_->state) {
      const Tensor& ours = observed.reference.at(link.output);
      for (TensorMap& side : state) side[link.input] = ours;
      for (const size_t stage : stages_) {
        const std::vector<Pair>& pairs = plan_->stages[stage].alignment.pairs;
        const auto pair = std::ranges::find(pairs, link.output, &Pair::reference);
        const auto theirs =
            pair == pairs.end() ? std::nullopt : read_pair(*pair, observed.reference, observed.stages[stage]);
        if (theirs && theirs->shape() == ours.shape()) state[stage + 1][link.input] = convert(*theirs, ours.dtype());
      }
    }
    return state;
  }

  void run_stream(size_t first, size_t last) {
    const std::vector<size_t> spread = spread_indices(last);
    std::vector<TensorMap> state;
    for (size_t index = first; index < last; ++index) {
      SampleSides sides(plan_->stages.size() + 1, job_->samples->load(index));
      for (size_t side = 0; side < state.size() && !sides.front().starts_stream; ++side) {
        for (const auto& [name, value] : state[side]) sides[side].inputs[name] = value;
      }
      Observed observed = start(sides.front());
      // The calling thread keeps the targets, as some must stay on it.
      for (const size_t stage : stages_) observed.stages[stage] = run_one(stage, sides[stage + 1]);
      observed.reference = reference_.run(sides.front().inputs, sides.front().name);
      finish(sides.front(), observed)();
      state = next_state(observed);
      comparison_->stream_samples_[index] = std::move(sides);
      std::erase_if(comparison_->stream_samples_, [&](const auto& kept) {
        return std::ranges::count(spread, kept.first) == 0 &&
               std::ranges::count(totals.worst, static_cast<int64_t>(kept.first), &BadSample::index) == 0;
      });
    }
  }

  Comparison* comparison_;
  const Job* job_;
  const Plan* plan_;
  Session reference_;
  std::vector<size_t> stages_;  // Those with values.
  std::map<int64_t, Answers> changed_;
};

std::vector<size_t> spread_indices(size_t count) {
  constexpr size_t bits = 4;
  constexpr size_t most = size_t{1} << bits;
  std::vector<size_t> indices;
  for (size_t step = 0; step < most && count > 0; ++step) {
    size_t reversed = 0;
    for (size_t bit = 0; bit < bits; ++bit) reversed |= ((step >> bit) & 1) << (bits - 1 - bit);
    const size_t index = (2 * reversed + 1) * count / (2 * most);
    if (std::ranges::count(indices, index) == 0) indices.push_back(index);
  }
  return indices;
}

Totals Comparison::accumulate(const Plan& plan, size_t first, size_t last) {
  if (first >= last) return {};
  if (!prepared_) prepare_targets(std::vector{job_->samples->load(0)});
  adopt(plan);
  Accumulator accumulator(*this, plan);
  job_->progress->start("Comparing", last - first);
  try {
    accumulator.run(first, last);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::device || accumulator.totals.samples == 0) throw;
    failure_ = error.what();
  }
  accumulator.add_previews();
  job_->progress->finish();
  return std::move(accumulator.totals);
}

}  // namespace layerscope
