#pragma once

#include <map>
#include <string>

#include "model/topology.h"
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

// The graph in QDQ form. Every tensor keeps its name for its unrounded value, but outputs keep theirs for the rounded.
Graph apply_plan(Graph graph, const QuantizationPlan& plan);

}  // namespace layerscope
