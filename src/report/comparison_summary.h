#pragma once

#include <string>
#include <vector>

#include "result/result.h"

namespace layerscope {

struct LabelledResult {
  std::string label;
  Result result;
};

// For the terminal: the runs side by side, then what changed in each against the first.
std::string format_comparison(const std::vector<LabelledResult>& runs);

}  // namespace layerscope
