#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "backends/qualcomm/profile.h"
#include "base/notes.h"
#include "result/result.h"
#include "tensor/sample.h"

// The two CSV files of Luxonis's modelconverter, with its names, formulas and rounding.
namespace layerscope::qualcomm {

inline constexpr const char* comparison_file = "layer_comparison.csv";
inline constexpr const char* cycles_file = "layer_cycles.csv";

// Works out each figure for one sample, and averages it over the samples.
class ComparisonTable {
 public:
  void add(const TensorMap& reference, const TensorMap& target);
  // In the order of the result's tensors, with the model's outputs last.
  std::string csv(const Result& result) const;
  // What the CSV cannot say: the tensors that it lacks, and the names that had to change.
  Notes notes(const Result& result) const;

 private:
  struct Sums {
    double max_abs_diff = 0;
    double mse = 0;
    double cosine = 0;
    double relative_error = 0;
    size_t samples = 0;
  };
  std::vector<std::string> tensors_in_order(const Result& result) const;

  std::map<std::string, Sums> sums_;
};

std::string cycles_csv(const Profile& profile);

// These read such files back into a result, whichever tool wrote them.
void read_comparison_csv(const Path& path, Result& result);
void read_cycles_csv(const Path& path, Result& result);

}  // namespace layerscope::qualcomm
