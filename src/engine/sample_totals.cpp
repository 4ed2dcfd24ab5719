#include "engine/sample_totals.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "formats/onnx/onnx_file.h"
#include "model/topology.h"
#include "tasks/scorer.h"

namespace layerscope {
namespace {

constexpr size_t worst_samples_kept = 2;

std::optional<Tensor> read_as_held(const Pair& pair, const TensorMap& reference, const TensorMap& stage) {
  const auto stored = stage.find(pair.target);
  if (stored == stage.end()) return std::nullopt;
  return apply_reading(pair.reading, stored->second, reference.at(pair.reference).shape());
}

void merge_each(std::vector<PairStats>& into, const std::vector<PairStats>& other) {
  if (into.size() != other.size()) fail("these totals were not made under one plan");
  for (size_t i = 0; i < into.size(); ++i) into[i].merge(other[i]);
}

// Strings have no distance, so each becomes a number that only tells whether they are equal.
void add_strings(PairStats& stats, const Tensor& reference, const Tensor& target, size_t sample) {
  std::map<std::string, int64_t> numbers;
  const auto numbered = [&](const Tensor& tensor) {
    std::vector<int64_t> values;
    for (const std::string& text : strings_of(tensor))
      values.push_back(numbers.emplace(text, numbers.size()).first->second);
    return Tensor::from(tensor.shape(), values);
  };
  const Tensor ours = numbered(reference);
  stats.add(ours, numbered(target), {}, sample);
}

void add_values(PairStats& stats, const Tensor& reference, const Tensor& target, const StatsPlan& plan, size_t sample) {
  if (reference.is_numeric() && target.is_numeric()) {
    stats.add(reference, target, plan, sample);
  } else if (reference.dtype() == DType::string && target.dtype() == DType::string) {
    add_strings(stats, reference, target, sample);
  }
}

// A float vector, or a matrix with one row for each item.
bool holds_class_scores(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const bool is_one_for_each_anchor = shape.size() == 3 && shape.back() == 1;
  return is_float(tensor.dtype()) && !is_one_for_each_anchor &&
         (without_ones(shape).size() == 1 || (shape.size() == 2 && shape.back() > 1));
}

void score_outputs(const StagePlan& stage, const StageTotals& compared, const Scorer& scorer, const Observed& observed,
                   const Answers& answers, Totals& totals) {
  std::map<std::string, OutputSums> errors;
  for (size_t index = 0; index < stage.alignment.pairs.size(); ++index) {
    const std::string& name = stage.alignment.pairs[index].reference;
    if (!answers.target.contains(name)) continue;
    errors[name] = OutputSums::of(compared.against_reference[index].figures());
    const Tensor& ours = answers.reference.at(name);
    const Tensor& theirs = answers.target.at(name);
    if (!theirs.is_numeric() || theirs.shape() != ours.shape()) continue;
    if (holds_class_scores(ours)) totals.classes[name] = ClassCounts::of(ours, theirs, observed.label);
    if (!scorer.padding().axes.contains(name)) continue;
    const auto unpadded = [&](const Tensor& side) {
      return scorer.padding().zeroed(name, side, answers.sample.inputs);
    };
    errors[name] = totals.unpadded.outputs[name] = OutputSums::of(unpadded(ours), unpadded(theirs));
  }
  double noise = 0;
  for (const auto& [name, sums] : errors) noise += sums.noise();
  totals.worst = {{static_cast<int64_t>(observed.sample.index), noise}};
  totals.tasks = scorer.tally(answers);
  totals.padded_samples = scorer.padding().occurs_in(answers.sample.inputs) ? 1 : 0;
}

}  // namespace

void Totals::merge(const Totals& other) {
  if (other.samples == 0) return;
  if (samples == 0) {
    *this = other;
    return;
  }
  if (stages.size() != other.stages.size()) fail("these totals were not made under one plan");
  samples += other.samples;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    merge_each(stages[stage].against_reference, other.stages[stage].against_reference);
    merge_each(stages[stage].against_previous, other.stages[stage].against_previous);
  }
  for (const auto& [output, counts] : other.classes) classes[output].merge(counts);
  merge_tallies(tasks, other.tasks);
  unpadded.merge(other.unpadded);
  padded_samples += other.padded_samples;
  worst.insert(worst.end(), other.worst.begin(), other.worst.end());
  std::ranges::sort(worst, {}, [](const BadSample& sample) { return std::pair(-sample.noise, sample.index); });
  worst.resize(std::min(worst.size(), worst_samples_kept));
}

std::optional<Tensor> read_pair(const Pair& pair, const TensorMap& reference, const TensorMap& stage) {
  const std::optional<Tensor> held = read_as_held(pair, reference, stage);
  return held && pair.rescaling ? rescaled(*held, pair.rescaling->inverse()) : held;
}

std::vector<TensorMap> run_some(Target& target, std::span<const Sample> samples) {
  std::vector<TensorMap> values = target.run(samples);
  if (values.empty()) fail_device("{}: it returned no values", target.info().name);
  return values;
}

Answers answers_of(const Plan& plan, const std::vector<ValueInfo>& outputs, const Observed& observed) {
  size_t stage = plan.stages.size() - 1;
  while (stage > 0 && plan.stages[stage].alignment.pairs.empty()) --stage;
  NameSet names;
  for (const ValueInfo& output : outputs) names.insert(output.name);
  Answers answers{observed.sample};
  for (const Pair& pair : plan.stages[stage].alignment.pairs) {
    if (!names.contains(pair.reference)) continue;
    answers.reference[pair.reference] = observed.reference.at(pair.reference);
    if (auto theirs = read_pair(pair, observed.reference, observed.stages[stage]))
      answers.target[pair.reference] = *theirs;
  }
  return answers;
}

Totals compare_sample(const Plan& plan, const Scorer& scorer, const Observed& observed, const Answers& answers) {
  Totals totals{.samples = 1, .stages = std::vector<StageTotals>(plan.stages.size())};
  std::optional<size_t> previous;
  for (size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const std::vector<Pair>& pairs = plan.stages[stage].alignment.pairs;
    if (pairs.empty()) continue;
    StageTotals& compared = totals.stages[stage];
    compared.against_reference.resize(pairs.size());
    std::map<std::string_view, const Pair*> earlier;
    if (previous) {
      compared.against_previous.resize(pairs.size());
      for (const Pair& pair : plan.stages[*previous].alignment.pairs) earlier[pair.reference] = &pair;
    }
    parallel_for(pairs.size(), [&](size_t index) {
      const Pair& pair = pairs[index];
      const StatsPlan& stats_plan = plan.stages[stage].stats[index];
      const std::optional<Tensor> theirs = read_as_held(pair, observed.reference, observed.stages[stage]);
      if (!theirs) return;
      add_values(compared.against_reference[index], rescaled(observed.reference.at(pair.reference), pair.rescaling),
                 *theirs, stats_plan, observed.sample.index);
      if (!earlier.contains(pair.reference)) return;
      if (const auto before = read_pair(*earlier.at(pair.reference), observed.reference, observed.stages[*previous])) {
        add_values(compared.against_previous[index], rescaled(*before, pair.rescaling), *theirs,
                   {stats_plan.channel_axis, stats_plan.encoding}, observed.sample.index);
      }
    });
    previous = stage;
  }
  if (previous) score_outputs(plan.stages[*previous], totals.stages[*previous], scorer, observed, answers, totals);
  return totals;
}

}  // namespace layerscope
