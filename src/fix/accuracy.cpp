#include "fix/accuracy.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace layerscope {
namespace {

constexpr size_t most_kept_bytes = size_t{256} << 20;

Accuracy accuracy_of(std::vector<std::vector<OutputTally>> samples) {
  Accuracy accuracy{.samples = std::move(samples)};
  accuracy.sample_shares.resize(accuracy.samples.size());
  for (size_t output = 0; output < accuracy.samples.front().size(); ++output) {
    OutputTally total;
    for (const std::vector<OutputTally>& sample : accuracy.samples) {
      total.sums.merge(sample[output].sums);
      total.classes.merge(sample[output].classes);
    }
    accuracy.noise.push_back(total.sums.noise());
    const double agreement = total.sums.non_finite ? 0 : 1.0 * total.classes.agreed / total.classes.rows;
    if (total.classes.rows > 0) accuracy.agreement = std::min(accuracy.agreement.value_or(1), agreement);
    for (size_t at = 0; at < accuracy.samples.size(); ++at) {
      OutputSums part = accuracy.samples[at][output].sums;
      part.signal = total.sums.signal;
      accuracy.sample_shares[at] += part.noise();
    }
  }
  return accuracy;
}

}  // namespace

Noise sum_of(const std::vector<Noise>& parts) {
  Noise total(parts.front().size());
  for (const Noise& part : parts) std::ranges::transform(total, part, total.begin(), std::plus());
  return total;
}

double Accuracy::worst_noise() const { return std::ranges::max(noise); }

Figure Accuracy::sqnr_db() const { return worst_noise() < broken_noise ? share_to_db(worst_noise()) : std::nullopt; }

Accuracy part_of(const Accuracy& accuracy, const std::vector<size_t>& positions) {
  std::vector<std::vector<OutputTally>> samples;
  samples.reserve(positions.size());
  for (const size_t position : positions) samples.push_back(accuracy.samples.at(position));
  return accuracy_of(std::move(samples));
}

Accuracy pooled(const Accuracy& first, const Accuracy& second) {
  std::vector<std::vector<OutputTally>> samples = first.samples;
  samples.insert(samples.end(), second.samples.begin(), second.samples.end());
  return accuracy_of(std::move(samples));
}

Judge::Judge(const Graph& reference, std::vector<Pair> outputs, SampleStream reference_stream,
             SampleStream target_stream)
    : reference_(std::make_shared<Session>(reference)),
      outputs_(std::move(outputs)),
      reference_stream_(std::move(reference_stream)),
      target_stream_(std::move(target_stream)) {
  keep_expected();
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

size_t Judge::smallest_output() const {
  size_t least = std::numeric_limits<size_t>::max();
  for (const Pair& pair : outputs_) least = std::min(least, expected_.front().at(pair.reference).size());
  return least;
}

Session Judge::session_for(const Graph& target, const SessionOptions& options) const {
  return Session(target, with_state_outputs(target_names(), target_stream_), options);
}

Accuracy Judge::measure(const Graph& target, const SessionOptions& options) const {
  return measure(session_for(target, options));
}

Accuracy Judge::measure(const Session& target) const {
  std::vector<std::vector<OutputTally>> samples;
  StreamRunner runner(*reference_, reference_stream_);
  run_stream(target, target_stream_, [&](size_t position, const TensorMap& values) {
    const TensorMap reference = expected_.size() == target_stream_.indices.size() ? expected_[position] : runner.next();
    std::vector<OutputTally>& sums = samples.emplace_back(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& expected = reference.at(outputs_[i].reference);
      const Tensor actual = apply_reading(outputs_[i].reading, values.at(outputs_[i].target), expected.shape());
      sums[i].sums = OutputSums::of(expected, actual);
      // Recurrent state holds no classes.
      if (std::ranges::count(reference_stream_.state, outputs_[i].reference, &StateLink::output) == 0)
        sums[i].classes = ClassCounts::of(expected, actual);
    }
  });
  return accuracy_of(std::move(samples));
}

}  // namespace layerscope
