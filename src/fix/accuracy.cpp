#include "fix/accuracy.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace layerscope {
namespace {

constexpr size_t most_kept_bytes = size_t{256} << 20;

using SampleAccuracies = std::vector<std::shared_ptr<const SampleAccuracy>>;

void add_output_figures(Accuracy& accuracy) {
  for (size_t output = 0; output < accuracy.samples.front()->outputs.size(); ++output) {
    OutputTally total;
    for (const auto& sample : accuracy.samples) {
      total.sums.merge(sample->outputs[output].sums);
      total.classes.merge(sample->outputs[output].classes);
    }
    accuracy.output_noise = std::max(accuracy.output_noise, total.sums.noise());
    if (total.classes.rows == 0) continue;
    const double agreed = total.sums.non_finite ? 0 : static_cast<double>(total.classes.agreed);
    accuracy.agreement = std::min(accuracy.agreement.value_or(1), agreed / static_cast<double>(total.classes.rows));
  }
}

Accuracy accuracy_of(const Scorer& scorer, SampleAccuracies samples) {
  Accuracy accuracy{scorer, std::move(samples)};
  add_output_figures(accuracy);
  accuracy.sample_shares.resize(accuracy.samples.size());
  for (size_t guide = 0; guide < accuracy.samples.front()->guides.size(); ++guide) {
    OutputSums total;
    for (const auto& sample : accuracy.samples) total.merge(sample->guides[guide]);
    accuracy.noise.push_back(total.noise());
    for (size_t at = 0; at < accuracy.samples.size(); ++at) {
      OutputSums part = accuracy.samples[at]->guides[guide];
      part.signal = total.signal;
      accuracy.sample_shares[at] += part.noise();
    }
  }
  std::vector<TaskTally> tallies;
  for (const auto& sample : accuracy.samples) merge_tallies(tallies, sample->tasks);
  accuracy.tasks = scorer.results(tallies);
  return accuracy;
}

// A task needs only the shape of a picture, so a large input gives up its values.
Sample outline_of(Sample sample) {
  constexpr size_t most_input_bytes = size_t{1} << 16;
  for (auto& [name, input] : sample.inputs) {
    if (input.bytes().size() > most_input_bytes) input = Tensor::opaque("not kept", input.dtype(), input.shape());
  }
  return sample;
}

}  // namespace

Noise sum_of(const std::vector<Noise>& parts) {
  Noise total(parts.front().size());
  for (const Noise& part : parts) std::ranges::transform(total, part, total.begin(), std::plus());
  return total;
}

double Accuracy::worst_noise() const { return std::ranges::max(noise); }

Figure Accuracy::sqnr_db() const { return output_noise < broken_noise ? share_to_db(output_noise) : std::nullopt; }

Figure Accuracy::drop() const {
  const TaskResult* task = worst_task(tasks);
  return task != nullptr ? task->drop : std::nullopt;
}

Accuracy part_of(const Accuracy& accuracy, const std::vector<size_t>& positions) {
  SampleAccuracies samples;
  samples.reserve(positions.size());
  for (const size_t position : positions) samples.push_back(accuracy.samples.at(position));
  return accuracy_of(accuracy.scorer, std::move(samples));
}

Accuracy pooled(const Accuracy& first, const Accuracy& second) {
  SampleAccuracies samples = first.samples;
  samples.insert(samples.end(), second.samples.begin(), second.samples.end());
  return accuracy_of(first.scorer, std::move(samples));
}

Judge::Judge(const Graph& reference, Scorer scorer, Guide guide, std::vector<Pair> outputs,
             SampleStream reference_stream, SampleStream target_stream)
    : reference_(std::make_shared<Session>(reference)),
      scorer_(std::move(scorer)),
      guide_(guide),
      outputs_(std::move(outputs)),
      reference_stream_(std::move(reference_stream)),
      target_stream_(std::move(target_stream)) {
  keep_expected();
  // The user's own function may read the inputs.
  if (scorer_.tasks().empty() || std::ranges::count(scorer_.tasks(), TaskKind::custom, &Task::kind) > 0) return;
  outlines_ = std::make_shared<std::map<size_t, Sample>>();
  for (const size_t index : reference_stream_.indices)
    (*outlines_)[index] = outline_of(reference_stream_.source->load(index));
}

void Judge::keep_expected() {
  expected_ = {StreamRunner(*reference_, reference_stream_).next()};
  size_t bytes = 0;
  for (const auto& [name, tensor] : expected_.front()) bytes += tensor.bytes().size();
  if (bytes * reference_stream_.indices.size() > most_kept_bytes) return;
  expected_.clear();
  run_stream(*reference_, reference_stream_, [&](size_t, const TensorMap& values) { expected_.push_back(values); });
}

Judge Judge::part(const std::vector<size_t>& positions) const {
  Judge part = *this;
  const auto pick = [&](auto& list) {
    const auto whole = std::exchange(list, {});
    for (const size_t position : positions) list.push_back(whole.at(position));
  };
  pick(part.reference_stream_.indices);
  pick(part.target_stream_.indices);
  if (reference_stream_.state.empty() && expected_.size() == reference_stream_.indices.size()) {
    pick(part.expected_);
  } else {
    part.keep_expected();
  }
  return part;
}

std::vector<std::string> Judge::target_names() const {
  std::vector<std::string> names;
  names.reserve(outputs_.size());
  for (const Pair& pair : outputs_) names.push_back(pair.target);
  return names;
}

std::vector<std::string> Judge::guiding_outputs() const {
  std::vector<std::string> names = target_names();
  names.resize(guide_ == Guide::outputs ? scorer_.outputs().size() : 0);
  return names;
}

size_t Judge::smallest_output() const {
  // A stand-in may rest on a handful of boxes, however large the output.
  constexpr size_t stand_in_values = 32;
  size_t least = guide_ == Guide::tasks ? stand_in_values : std::numeric_limits<size_t>::max();
  for (const Pair& pair : outputs_) least = std::min(least, expected_.front().at(pair.reference).size());
  return least;
}

Session Judge::session_for(const Graph& target, const SessionOptions& options) const {
  return Session(target, with_state_outputs(target_names(), target_stream_), options);
}

Accuracy Judge::measure(const Graph& target, const SessionOptions& options) const {
  return measure(session_for(target, options));
}

Sample Judge::sample_at(size_t position) const {
  const size_t index = reference_stream_.indices[position];
  if (scorer_.tasks().empty()) return {.index = index};
  return outlines_ ? outlines_->at(index) : reference_stream_.source->load(index);
}

std::vector<OutputSums> Judge::guide_sums(const Answers& answers) const {
  std::vector<OutputSums> sums = scorer_.stand_ins(answers);
  if (!sums.empty()) return sums;
  // With only the user's own metric, the outputs' errors stand in for it.
  TensorMap reference = answers.reference;
  reference.insert(answers.sample.inputs.begin(), answers.sample.inputs.end());
  for (const auto& [name, of_output] : scorer_.score(reference, answers.target).outputs) sums.push_back(of_output);
  return sums;
}

std::vector<OutputSums> Judge::guide_sums(const TensorMap& expected, const TensorMap& actual) const {
  Answers answers;
  std::vector<OutputSums> sums;
  for (const Pair& pair : outputs_) {
    // An output that the change did not reach has no error. Only with no change at all is its signal asked for.
    if (guide_ == Guide::outputs && !actual.empty() && !actual.contains(pair.target)) {
      if (sums.size() < scorer_.outputs().size()) sums.emplace_back();
      continue;
    }
    const Tensor& before = expected.at(pair.target);
    const Tensor& after = actual.contains(pair.target) ? actual.at(pair.target) : before;
    if (guide_ == Guide::tasks) {
      const Shape& shape = expected_.front().at(pair.reference).shape();
      answers.reference[pair.reference] = apply_reading(pair.reading, before, shape);
      answers.target[pair.reference] = apply_reading(pair.reading, after, shape);
    } else if (sums.size() < scorer_.outputs().size()) {
      sums.push_back(OutputSums::of(before, after));
    }
  }
  if (expected.contains(mask())) answers.sample.inputs[mask()] = expected.at(mask());
  return guide_ == Guide::tasks ? guide_sums(answers) : sums;
}

SampleAccuracy Judge::score(const Answers& answers) const {
  SampleAccuracy sample{.tasks = scorer_.tally(answers)};
  for (const std::string& name : scorer_.outputs()) {
    const Tensor& expected = answers.reference.at(name);
    OutputTally& output = sample.outputs.emplace_back(OutputSums::of(expected, answers.target.at(name)));
    // Recurrent state holds no classes.
    if (std::ranges::count(reference_stream_.state, name, &StateLink::output) == 0)
      output.classes = ClassCounts::of(expected, answers.target.at(name));
    if (guide_ == Guide::outputs) sample.guides.push_back(output.sums);
  }
  if (guide_ == Guide::tasks) sample.guides = guide_sums(answers);
  return sample;
}

Accuracy Judge::measure(const Session& target) const {
  SampleAccuracies samples;
  StreamRunner runner(*reference_, reference_stream_);
  run_stream(target, target_stream_, [&](size_t position, const TensorMap& values) {
    Answers answers{sample_at(position),
                    expected_.size() == target_stream_.indices.size() ? expected_[position] : runner.next()};
    for (const Pair& pair : outputs_)
      answers.target[pair.reference] =
          apply_reading(pair.reading, values.at(pair.target), answers.reference.at(pair.reference).shape());
    samples.push_back(std::make_shared<const SampleAccuracy>(score(answers)));
  });
  return accuracy_of(scorer_, std::move(samples));
}

}  // namespace layerscope
