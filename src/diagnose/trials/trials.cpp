#include "diagnose/trials/trials.h"

#include <cmath>
#include <utility>

#include "tensor/convert.h"

namespace layerscope::diagnosis {

double Trials::error_of(const Remedy& remedy, const std::vector<TensorMap>& values) const {
  OutputScore outputs;
  OutputSums part;
  for (size_t i = 0; i < samples_.size(); ++i) {
    if (!remedy.slice) {
      outputs.merge(subject_->evidence().scorer->score(samples_[i].reference, values[i]));
    } else if (const std::string& name = remedy.settings.front().site->name; values[i].contains(name)) {
      part.merge(
          OutputSums::of(remedy.slice->of(samples_[i].reference.at(name)), remedy.slice->of(values[i].at(name))));
    }
  }
  return std::max(remedy.slice ? part.share() : outputs.share(), threshold::float_noise);
}

std::optional<std::vector<TensorMap>> Trials::simulate(const Remedy& remedy) {
  if (!std::exchange(twin_tried_, true) && replay_ != nullptr) {
    failure_of([&] { unchanged_ = twin_.emplace(*subject_, *replay_, samples_).run({}); });
  }
  std::optional<std::vector<TensorMap>> values;
  if (unchanged_) failure_of([&] { values = twin_->run(remedy); });
  return values;
}

std::optional<double> Trials::error_without(std::vector<const Site*> sites) {
  const auto values = simulate({.mended = std::move(sites)});
  return values ? std::optional(error_of({}, *values)) : std::nullopt;
}

std::optional<TriedChange> Trials::attempt(const Remedy& remedy) {
  const auto gain = [&](const std::vector<TensorMap>& before, const std::vector<TensorMap>& after, bool simulated) {
    return TriedChange{remedy.words, 10 * std::log10(error_of(remedy, before) / error_of(remedy, after)), simulated};
  };
  std::optional<std::vector<TensorMap>> after;
  if (subject_->shows_graph() && !subject_->info().on_provider && remedy.mended.empty()) {
    failure_of([&] { after = (rerun_ ? *rerun_ : rerun_.emplace(*subject_)).run(remedy, samples_); });
  }
  if (after) {
    std::vector<TensorMap> before;
    for (const Observation& seen : samples_) before.push_back(seen.target);
    return gain(before, *after, false);
  }
  if (!remedy.weights.empty() && remedy.change.empty()) return std::nullopt;
  after = simulate(remedy);
  return after ? std::optional(gain(unchanged_.value(), *after, true)) : std::nullopt;
}

}  // namespace layerscope::diagnosis
