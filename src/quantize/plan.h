#pragma once

#include <map>
#include <string>

#include "model/network.h"
#include "quantize/encodings.h"

namespace layerscope {

// Where a float graph is to be rounded, and how.
struct QuantizationPlan {
  std::map<std::string, Encoding> tensors;
  std::map<std::string, WeightRule> nodes;  // Those whose constant operands are rounded, by unique name.
  // A tensor from outside the accelerator is rounded as it enters. These nodes read it before that.
  NameSet float_nodes;
  NameSet outside_tensors;
};

// The graph with the encodings that the plan gives its tensors and weights.
Network apply_plan(Graph graph, const QuantizationPlan& plan);

}  // namespace layerscope
