#pragma once

#include "diagnose/measure/rounding.h"
#include "diagnose/measure/unseen.h"
#include "diagnose/measure/weights.h"

namespace layerscope::diagnosis {

// What honest quantization predicts for a specimen, and how far the target is from that. Errors are energies.
struct Workup {
  explicit Workup(const Specimen& specimen);

  const Specimen& specimen;
  const Rounding rounding;
  std::vector<WeightCheck> weights;
  std::optional<WeightGuess> guess;  // Where the weights cannot be read.
  Graph model;                       // The region with the target's weights, where they are known.
  Series weighted;                   // Its result, or that of the guess.
  Unseen unseen;
  ErrorSplit split;
  bool has_excess = false;  // There is more error than the roundings in sight explain.
  Trial trial;              // Made only then.

  // What the roundings out of sight may add. A device's kernel may be a code or two off, whatever the trial says.
  double unseen_noise() const { return trial.error + (unseen.any() ? split.rounding / 2 : 0); }
  bool is_unexplained() const { return has_excess && split.excess > threshold::clearly * unseen_noise(); }
  bool is_beyond_doubt() const { return split.excess > threshold::two_bits * unseen_noise(); }
  // Out of sight, a quantizer may clip and correct biases, which the trial does not. That stays short of a gross error.
  bool may_be_hidden_quantization() const;
  // The most that an account of the excess may leave.
  double allowed_residual() const;
  // The target's values hardly follow the expected ones.
  bool is_unrelated() const;
  // The site or one of its inputs is raw codes, whose scale was only fitted and so is never quite right.
  bool has_fitted_scale() const;
};

}  // namespace layerscope::diagnosis
