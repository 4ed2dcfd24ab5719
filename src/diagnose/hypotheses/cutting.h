#pragma once

#include "diagnose/measure/subject.h"

namespace layerscope::diagnosis {

struct BrokenCut {
  const Site* site = nullptr;
  double cut_error = 0;     // Shares of the signal: with the model cut off after this tensor and nothing probed...
  double probed_error = 0;  // ...and with everything probed.
};

// For a fault that probing hides from `output`: bisects for the first tensor that is wrong when the model ends there.
std::optional<BrokenCut> find_first_broken_cut(const Subject& subject, const std::string& output, size_t position);

}  // namespace layerscope::diagnosis
