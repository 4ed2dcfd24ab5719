#include "tasks/scorer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"

namespace layerscope {
namespace {

// The user's own function may need only some of the outputs.
bool can_score(const Task& task, const Answers& answers) {
  const auto is_given = [&](const std::string& name) {
    return answers.target.contains(name) && answers.target.at(name).is_numeric();
  };
  return task.kind == TaskKind::custom ? std::ranges::any_of(task.outputs, is_given)
                                       : std::ranges::all_of(task.outputs, is_given);
}

// Student's t at 97.5%, within 1%.
double student_t(size_t freedom) {
  constexpr double few[] = {12.71, 4.30, 3.18};
  const auto n = static_cast<double>(freedom);
  return freedom <= std::size(few) ? few[freedom - 1] : 1.96 + 2.37 / n + 3.3 / (n * n);
}

// The jackknife over groups of samples. It serves any metric, also one that is no mean, such as mAP.
std::optional<ValueRange> interval_of(const Metric& metric, const TaskTally& tally, const MetricFigures& whole) {
  const auto figure = whole.drop ? &MetricFigures::drop : &MetricFigures::target;
  std::vector<double> parts;
  for (size_t group = 0; group < tally.groups.size(); ++group) {
    const Figure part = tally.groups[group].empty() ? std::nullopt : metric.figures(tally, group).*figure;
    if (part) parts.push_back(*part);
  }
  if (!(whole.*figure) || parts.size() < 2) return std::nullopt;
  const auto count = static_cast<double>(parts.size());
  const double mean = std::reduce(parts.begin(), parts.end()) / count;
  double squares = 0;
  for (const double part : parts) squares += (part - mean) * (part - mean);
  const double radius = student_t(parts.size() - 1) * std::sqrt(squares * (count - 1) / count);
  return ValueRange{*(whole.*figure) - radius, *(whole.*figure) + radius};
}

// Against its own answers, the reference cannot be beaten.
void keep_in_points(TaskResult& result) {
  if (!result.interval || !result.reference || result.labelled || result.kind == TaskKind::custom) return;
  result.interval = {std::max(result.interval->min, 0.0),
                     std::min(result.interval->max, std::max(100.0, *result.drop))};
}

}  // namespace

void OutputScore::merge(const OutputScore& other) {
  for (const auto& [name, sums] : other.outputs) outputs[name].merge(sums);
  stand_ins.resize(std::max(stand_ins.size(), other.stand_ins.size()));
  for (size_t task = 0; task < other.stand_ins.size(); ++task) stand_ins[task].merge(other.stand_ins[task]);
}

double OutputScore::share() const {
  double total = 0;
  for (const auto& [name, sums] : outputs) total += sums.share();
  return outputs.empty() ? 0 : total / static_cast<double>(outputs.size());
}

double OutputScore::effective_values() const {
  double total = 0;
  double spread = 0;
  for (const auto& [name, sums] : outputs) {
    if (sums.signal == 0) continue;
    total += sums.error / sums.signal;
    spread += sums.squared_error / sums.signal / sums.signal;
  }
  const double count = total * total / spread;
  return std::isfinite(count) ? count : std::numeric_limits<double>::max();
}

double OutputScore::task_share() const {
  double total = 0;
  for (const OutputSums& sums : stand_ins) total += sums.share();
  return stand_ins.empty() ? share() : total / static_cast<double>(stand_ins.size());
}

Scorer::Scorer(const Graph& reference, TaskPlan plan, TaskRequest request, const std::vector<StateLink>& state) {
  const auto made = std::make_shared<State>(State{std::move(plan), std::move(request)});
  const bool has_floats = std::ranges::any_of(reference.outputs, is_float, &ValueInfo::dtype);
  for (const ValueInfo& output : reference.outputs) {
    const bool is_count = is_integer(output.dtype) || output.dtype == DType::boolean;
    if (output.dtype == DType::string || output.other_type || (has_floats && is_count)) continue;
    made->outputs.push_back(output.name);
    const bool ignored = std::ranges::any_of(made->plan.tasks, [&](const Task& task) {
      return task.kind == TaskKind::ignore && std::ranges::count(task.outputs, output.name) > 0;
    });
    if (!ignored || std::ranges::count(state, output.name, &StateLink::output) > 0) made->judged.push_back(output.name);
  }
  if (made->judged.empty()) made->judged = made->outputs;
  for (const Task& task : made->plan.tasks)
    made->metrics.push_back(make_metric({task, made->request, made->plan.padding}));
  state_ = made;
}

bool Scorer::judges(const std::string& output) const { return std::ranges::count(state_->judged, output) > 0; }

bool Scorer::has_own_stand_in() const {
  return std::ranges::any_of(
      tasks(), [](const Task& task) { return task.kind == TaskKind::detect || task.kind == TaskKind::embed; });
}

OutputScore Scorer::score(const TensorMap& reference, const TensorMap& target) const {
  Answers answers;
  if (reference.contains(padding().mask)) answers.sample.inputs[padding().mask] = reference.at(padding().mask);
  const auto take = [&](const std::string& name) {
    const auto ours = reference.find(name);
    if (ours == reference.end() || !ours->second.is_numeric()) return false;
    answers.reference[name] = ours->second;
    answers.target[name] = target.contains(name) && target.at(name).is_numeric() ? target.at(name) : ours->second;
    return true;
  };
  OutputScore score;
  for (const std::string& name : state_->judged) {
    if (!take(name)) continue;
    score.outputs[name] = OutputSums::of(padding().zeroed(name, answers.reference.at(name), reference),
                                         padding().zeroed(name, answers.target.at(name), reference));
  }
  if (!has_own_stand_in()) return score;
  for (const Task& task : tasks()) std::ranges::for_each(task.outputs, take);
  score.stand_ins = stand_ins(answers);
  // The rows of a list of boxes change places, so to compare them value by value says nothing.
  for (size_t index = 0; index < tasks().size(); ++index) {
    const Task& task = tasks()[index];
    if (!task.detector || !task.detector->classes || !can_score(task, answers)) continue;
    const OutputSums of_list = state_->metrics[index]->stand_in(answers);
    for (const std::string& name : task.outputs) {
      if (score.outputs.contains(name)) score.outputs[name] = of_list;
    }
  }
  return score;
}

std::vector<OutputSums> Scorer::stand_ins(const Answers& answers) const {
  std::vector<OutputSums> sums;
  for (size_t index = 0; index < tasks().size(); ++index) {
    const Task& task = tasks()[index];
    if (!state_->metrics[index] || task.kind == TaskKind::custom) continue;
    sums.push_back(can_score(task, answers) ? state_->metrics[index]->stand_in(answers) : OutputSums());
  }
  return sums;
}

std::vector<TaskTally> Scorer::tally(const Answers& answers) const {
  std::vector<TaskTally> tallies(tasks().size());
  const size_t group = answers.sample.index % sample_groups;
  for (size_t index = 0; index < tallies.size(); ++index) {
    const Task& task = tasks()[index];
    if (!state_->metrics[index] || !can_score(task, answers)) continue;
    SampleScore score = state_->metrics[index]->score(answers);
    TaskTally& tally = tallies[index] = {1, std::vector<std::vector<double>>(group + 1),
                                         std::move(score.reference_boxes), std::move(score.target_boxes)};
    tally.groups[group] = std::move(score.sums);
    if (score.change > 0)
      tally.changed.push_back(
          {static_cast<int64_t>(answers.sample.index), answers.sample.name, score.change, score.description});
  }
  return tallies;
}

bool Scorer::has_previews(size_t task) const {
  constexpr size_t most_tasks = 3;
  const Task& of = tasks().at(task);
  return state_->request.previews && task < most_tasks &&
         (!of.input.empty() || of.kind == TaskKind::signal || of.kind == TaskKind::segment);
}

std::optional<Preview> Scorer::preview(size_t task, const Answers& answers) const {
  return has_previews(task) ? state_->metrics.at(task)->preview(answers) : std::nullopt;
}

std::vector<TaskResult> Scorer::results(const std::vector<TaskTally>& tallies) const {
  std::vector<TaskResult> results;
  for (size_t index = 0; index < tasks().size(); ++index) {
    const Task& task = tasks()[index];
    TaskResult& result = results.emplace_back(TaskResult{.kind = task.kind,
                                                         .outputs = task.outputs,
                                                         .labelled = task.labelled,
                                                         .inferred = task.inferred,
                                                         .reading = task.reading});
    const Metric* metric = state_->metrics[index].get();
    if (metric != nullptr) result.metric = metric->name();
    if (metric == nullptr || index >= tallies.size() || tallies[index].samples == 0) continue;
    TaskTally tally = tallies[index];
    for (auto* boxes : {&tally.reference_boxes, &tally.target_boxes}) sort_for_precision(*boxes);
    const MetricFigures figures = metric->figures(tally, sample_groups);
    std::tie(result.reference, result.target, result.drop) = std::tie(figures.reference, figures.target, figures.drop);
    result.interval = interval_of(*metric, tally, figures);
    result.samples = tally.samples;
    result.changed = tally.changed;
    metric->describe(tally, result);
    keep_in_points(result);
  }
  return results;
}

void merge_tallies(std::vector<TaskTally>& into, const std::vector<TaskTally>& more) {
  if (into.empty()) into.resize(more.size());
  if (into.size() != more.size()) fail("these totals were not made under one plan");
  for (size_t task = 0; task < more.size(); ++task) into[task].merge(more[task]);
}

}  // namespace layerscope
