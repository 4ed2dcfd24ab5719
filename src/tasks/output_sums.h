#pragma once

#include "stats/figures.h"
#include "tensor/tensor.h"

namespace layerscope {

// The noise of an output with NaN or Inf: worse than any finite one, yet fit for arithmetic.
inline constexpr double broken_noise = 1e12;

// The sums behind one output's error. As in the tensor's own row, a mask in the reference is left out.
struct OutputSums {
  double signal = 0;
  double error = 0;
  double squared_error = 0;
  bool lost = false;        // The target has NaN or Inf where the reference has a number.
  bool non_finite = false;  // Either side has NaN or Inf.
  bool reshaped = false;    // The two sides differed in shape. Missing values counted as zeros.
  LAYERSCOPE_FIELDS(signal, error, squared_error, lost, non_finite, reshaped);

  static OutputSums of(const Tensor& reference, const Tensor& target);
  // For indices and booleans, the share that differs stands for the error.
  static OutputSums of(const Figures& figures);
  void merge(const OutputSums& other);

  // The error's energy over the signal's. To lose a value, or to spoil an output of zeros, is to lose the whole signal.
  double share() const;
  // The same for a goal, which an output must not meet if a gate would fail it.
  double noise() const;
};

// A share of the signal's energy as an SQNR; empty for no error.
Figure share_to_db(double share);
double db_to_share(double sqnr_db);

}  // namespace layerscope
