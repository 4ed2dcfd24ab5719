#pragma once

#include <string>
#include <vector>

#include "diagnose/measure/specimen.h"

namespace layerscope::diagnosis {

// One tensor that a node of the target's graph makes.
struct TargetStep {
  std::string tensor;
  const Node* node = nullptr;
  bool is_constant = false;
};

// From a site back to the sites before it. Of a computed constant, only the last step counts. Needs a target's graph.
std::vector<TargetStep> target_steps(const Specimen& specimen);

}  // namespace layerscope::diagnosis
