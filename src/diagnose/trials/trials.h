#pragma once

#include "diagnose/trials/rerun.h"
#include "diagnose/trials/twin.h"

namespace layerscope::diagnosis {

// Tries remedies on a few samples: in the target's own graph where it can, else in a simulation.
class Trials {
 public:
  // All must outlive it. Nothing is loaded until it is needed.
  Trials(const Subject& subject, const Replay* replay, std::span<const Observation> samples)
      : subject_(&subject), replay_(replay), samples_(samples) {}

  // Empty if it cannot be tried.
  std::optional<TriedChange> attempt(const Remedy& remedy);
  // The outputs' error in a simulation without these sites' own errors.
  std::optional<double> error_without(std::vector<const Site*> sites);

 private:
  std::optional<std::vector<TensorMap>> simulate(const Remedy& remedy);
  double error_of(const Remedy& remedy, const std::vector<TensorMap>& values) const;

  const Subject* subject_;
  const Replay* replay_;
  std::span<const Observation> samples_;
  std::optional<Rerun> rerun_;
  std::optional<Twin> twin_;
  std::optional<std::vector<TensorMap>> unchanged_;  // The twin's values; empty if it does not run.
  bool twin_tried_ = false;
};

}  // namespace layerscope::diagnosis
