#pragma once

// A cause is an edit that reproduces the target: what remains must be rounding.

#include "diagnose/measure/workup.h"

namespace layerscope::diagnosis {

class Prover {
 public:
  explicit Prover(const Workup& workup);

  // The error is so far above rounding that an edit could be told from none.
  bool is_worth_searching() const;
  // The sample that shows the error best. Edits are screened and fitted on it, and judged on the others too.
  size_t telling_sample() const { return telling_; }
  // The energy by which values of one sample, or of all, differ from the target's.
  double residual(const Tensor& values, size_t sample) const;
  double residual(const Series& values) const;
  bool is_promising(double residual_in_telling_sample) const;
  bool is_proof(double residual) const;

  // `does` completes "the target ...", and `asked`, if given, "the model asks for ...".
  Finding finding(const char* pattern, const std::string& does, const std::string& asked, double residual) const;
  Proof proof(const std::string& edit, double residual) const;

 private:
  const Workup* workup_;
  size_t telling_;
  double before_;
  double honest_;  // What rounding alone would leave.
};

}  // namespace layerscope::diagnosis
