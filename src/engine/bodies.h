#pragma once

#include <vector>

#include "align/alignment.h"
#include "diagnose/diagnose.h"
#include "engine/engine.h"

namespace layerscope {

// Compares each body of an If, Loop or Scan with the target's, as a job of its own whose samples are passes through
// it. Both sides get the reference's inputs, so its figures hold the error of one pass alone.
// Adds the rows, nodes and coverage to `result`, and returns the findings, worst body first.
std::vector<BodyFindings> examine_bodies(const Job& job, const TargetInfo& target, const Alignment& alignment,
                                         Result& result);

}  // namespace layerscope
