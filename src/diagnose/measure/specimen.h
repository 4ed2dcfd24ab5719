#pragma once

#include "diagnose/measure/own_error.h"
#include "diagnose/measure/series.h"

namespace layerscope::diagnosis {

// One suspect site on a few samples, with all that it takes to run its region again.
class Specimen {
 public:
  // Leaves out the samples in which the site or one of its region's inputs is missing.
  Specimen(const Subject& subject, const Site& site, std::span<const Observation> samples);

  const Subject& subject;
  const Site& site;
  const Span span;
  const Graph model;  // The region alone; without nodes for an input.

  // One entry for each sample.
  std::vector<const Observation*> observations;
  std::vector<TensorMap> feeds;
  std::vector<Triple> triples;
  // The triples' values as `judged` leaves them.
  Series reference;
  Series replay;
  Series target;

  // Zero where an element is not judged, and clamped by the activation that follows.
  Tensor judged(const Tensor& value, size_t sample) const;
  // The judged result of a variant of `model` on the target's inputs, which `change` may alter for each sample.
  Series run(const Graph& variant, const std::function<void(size_t, TensorMap&)>& change = {}) const;
  // The sample in which the target is farthest from `expected`.
  size_t worst_sample(const Series& expected) const;

  Finding finding(const char* cause, const char* pattern = nullptr) const;
};

}  // namespace layerscope::diagnosis
