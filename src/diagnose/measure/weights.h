#pragma once

#include "diagnose/measure/specimen.h"

namespace layerscope::diagnosis {

// One constant of a region, as the target holds it.
struct WeightCheck {
  const WeightPair* pair = nullptr;
  bool is_bias = false;
  Tensor honest;           // The target's values if they are a rounding of the reference's, or else such a rounding.
  bool faithful = true;    // Whether they are.
  double error_share = 0;  // Of the target's values.

  const std::string& name() const { return pair->name(); }
};

// The region's paired constants. Dumps are held to those of the quantized graph that came before them.
std::vector<WeightCheck> check_weights(const Specimen& specimen);
// Of several, the one whose error moves the region's result most.
const WeightCheck& most_harmful_weight(const Specimen& specimen, const std::vector<WeightCheck>& weights);
// The region with the honest weights in place of the reference's.
Graph with_honest_weights(const Specimen& specimen, const std::vector<WeightCheck>& weights);

}  // namespace layerscope::diagnosis
