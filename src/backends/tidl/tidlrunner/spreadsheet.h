#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "report/workbook.h"
#include "result/result.h"
#include "tensor/sample.h"

namespace layerscope::tidl {

// The sheets of tidlrunner-cli's analyze.xlsx that compare the float model with the quantized one, by its formulas.
class Spreadsheet {
 public:
  void add_frame(const TensorMap& reference, const TensorMap& target);
  std::vector<Sheet> sheets(const Result& result) const;

  struct Differences {
    double snr_db = 0;
    std::array<double, 4> errors{};  // The mean relative to the reference's, the mean, the median and the largest.
    double true_snr_db = 0;
  };
  using Frame = std::map<std::string, Differences>;

 private:
  std::vector<Frame> frames_;
};

}  // namespace layerscope::tidl
