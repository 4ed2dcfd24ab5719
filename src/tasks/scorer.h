#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/graph.h"
#include "stats/figures.h"

namespace layerscope {

// The noise of an output with NaN or Inf: worse than any finite one, yet fit for arithmetic.
inline constexpr double broken_noise = 1e12;

// The sums behind one output's error. As in the tensor's own row, a mask in the reference is left out.
struct OutputSums {
  double signal = 0;
  double error = 0;
  double squared_error = 0;
  bool lost = false;        // The target has NaN or Inf where the reference has a number.
  bool non_finite = false;  // The target has NaN or Inf anywhere but in a mask.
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

// How wrong a model's outputs are, with each output weighing the same whatever its size or scale.
struct OutputScore {
  std::map<std::string, OutputSums> outputs;
  LAYERSCOPE_FIELDS(outputs);

  void merge(const OutputScore& other);
  double share() const;  // The mean of the outputs' shares.
  // About how many values that figure rests on. In a confident classifier, one or two make nearly all of the error.
  double effective_values() const;
};

// Knows which outputs of a model count, and scores them.
class Scorer {
 public:
  explicit Scorer(const Graph& reference = {});

  // The distance between two indices means little, so integers count only in a model that gives nothing else.
  const std::vector<std::string>& outputs() const { return outputs_; }
  bool judges(const std::string& output) const { return std::ranges::count(outputs_, output) > 0; }
  // Of one sample. An output that `target` lacks counts as equal to the reference's.
  OutputScore score(const TensorMap& reference, const TensorMap& target) const;

 private:
  std::vector<std::string> outputs_;
};

// A share of the signal's energy as an SQNR; empty for no error.
Figure share_to_db(double share);

}  // namespace layerscope
