#pragma once

#include "diagnose/rank/suspects.h"
#include "diagnose/trials/trials.h"

namespace layerscope::diagnosis {

// Errors that are harmless one by one can do harm together. Where the suspects' impacts leave most of the outputs'
// error unexplained, this takes errors out of the whole in place of adding them to nothing, and raises the estimates
// of those whose removal helps.
void look_further(Weighing& weighing, Trials& trials);

}  // namespace layerscope::diagnosis
