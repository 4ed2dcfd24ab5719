#pragma once

#include <map>
#include <string>

#include "diagnose/subject.h"

namespace layerscope::diagnosis {

// How wrong a model's outputs are, with each output weighing the same whatever its size or scale.
class OutputError {
 public:
  // An output that `values` lacks counts as equal to the reference's.
  void add(const Subject& subject, const TensorMap& reference, const TensorMap& values);
  // The mean over the outputs of error energy divided by signal energy. NaN or Inf counts as a total loss.
  double share() const;

  // About how many values that figure rests on. In a confident classifier, one or two make nearly all of the error.
  double effective_values() const;

 private:
  struct Sums {
    double signal = 0;
    double error = 0;
    double squared_error = 0;
    bool lost = false;
  };
  std::map<std::string, Sums> outputs_;
};

// A share of the signal's energy as an SQNR; empty for no error.
Figure share_to_db(double share);

}  // namespace layerscope::diagnosis
