#include "fix/accuracy.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "tensor/convert.h"

namespace layerscope {
namespace {

// Stands for the noise of an output with a stray NaN or Inf: worse than any finite one, yet fit for arithmetic.
constexpr double broken_noise = 1e12;
constexpr size_t most_kept_bytes = size_t{256} << 20;

// Classes lie along the channels of an image, and otherwise along the last axis.
void add_choices(OutputSums& part, std::span<const float> reference, std::span<const float> target,
                 const Shape& shape) {
  if (shape.empty() || reference.empty()) return;
  const auto [outer, size, inner] = split_at(shape, shape.size() == 4 && shape[1] > 1 ? 1 : -1);
  if (size < 2) return;
  for (int64_t row = 0; row < outer * inner; ++row) {
    const int64_t first = row / inner * size * inner + row % inner;
    const auto best = [&](std::span<const float> scores) {
      int64_t found = 0;
      for (int64_t c = 1; c < size; ++c) found = scores[first + c * inner] > scores[first + found * inner] ? c : found;
      return found;
    };
    part.choices += 1;
    part.agreed += best(reference) == best(target) ? 1 : 0;
  }
}

Accuracy accuracy_of(std::vector<std::vector<OutputSums>> samples) {
  Accuracy accuracy{.samples = std::move(samples)};
  std::vector<OutputSums> totals(accuracy.samples.front().size());
  for (const std::vector<OutputSums>& sums : accuracy.samples) {
    for (size_t i = 0; i < totals.size(); ++i) totals[i].merge(sums[i]);
  }
  for (const OutputSums& output : totals) {
    accuracy.noise.push_back(output.noise());
    if (output.choices > 0)
      accuracy.agreement = std::min(accuracy.agreement.value_or(1), output.agreed / output.choices);
  }
  for (const std::vector<OutputSums>& sums : accuracy.samples) {
    double& share = accuracy.sample_shares.emplace_back();
    for (size_t i = 0; i < totals.size(); ++i) share += OutputSums{totals[i].signal, sums[i].error}.noise();
  }
  return accuracy;
}

}  // namespace

Noise sum_of(const std::vector<Noise>& parts) {
  Noise total(parts.front().size());
  for (const Noise& part : parts) std::ranges::transform(total, part, total.begin(), std::plus());
  return total;
}

void OutputSums::add(const Tensor& reference, const Tensor& target) {
  const Tensor left = convert(reference, DType::f32);
  const Tensor right =
      reference.shape() == target.shape() ? convert(target, DType::f32) : Tensor::zeros(DType::f32, reference.shape());
  const std::span<const float> expected = left.values<float>();
  const std::span<const float> actual = right.values<float>();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!std::isfinite(expected[i])) continue;
    const double difference = static_cast<double>(actual[i]) - expected[i];
    signal += static_cast<double>(expected[i]) * expected[i];
    error += difference * difference;
  }
  if (is_float(reference.dtype())) return add_choices(*this, expected, actual, reference.shape());
  choices += static_cast<double>(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) agreed += expected[i] == actual[i] ? 1 : 0;
}

void OutputSums::merge(const OutputSums& other) {
  signal += other.signal;
  error += other.error;
  choices += other.choices;
  agreed += other.agreed;
}

double OutputSums::noise() const {
  if (error == 0) return 0;
  // Any error on an output of zeros counts as much as the signal would.
  if (signal == 0 && std::isfinite(error)) return 1;
  return error / signal < broken_noise ? error / signal : broken_noise;
}

double Accuracy::worst_noise() const { return std::ranges::max(noise); }

Figure Accuracy::sqnr_db() const {
  const double worst = worst_noise();
  return worst > 0 && worst < broken_noise ? Figure(-10 * std::log10(worst)) : std::nullopt;
}

Accuracy part_of(const Accuracy& accuracy, const std::vector<size_t>& positions) {
  std::vector<std::vector<OutputSums>> samples;
  samples.reserve(positions.size());
  for (const size_t position : positions) samples.push_back(accuracy.samples.at(position));
  return accuracy_of(std::move(samples));
}

Accuracy pooled(const Accuracy& first, const Accuracy& second) {
  std::vector<std::vector<OutputSums>> samples = first.samples;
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
  std::vector<std::vector<OutputSums>> samples;
  StreamRunner runner(*reference_, reference_stream_);
  run_stream(target, target_stream_, [&](size_t position, const TensorMap& values) {
    const TensorMap reference = expected_.size() == target_stream_.indices.size() ? expected_[position] : runner.next();
    std::vector<OutputSums>& sums = samples.emplace_back(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& expected = reference.at(outputs_[i].reference);
      sums[i].add(expected, apply_reading(outputs_[i].reading, values.at(outputs_[i].target), expected.shape()));
      // Recurrent state holds no classes.
      if (std::ranges::count(reference_stream_.state, outputs_[i].reference, &StateLink::output) > 0)
        sums[i].choices = 0;
    }
  });
  return accuracy_of(std::move(samples));
}

}  // namespace layerscope
