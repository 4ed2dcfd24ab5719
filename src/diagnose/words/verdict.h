#pragma once

#include <string>

#include "result/result.h"

namespace layerscope::diagnosis {

// How good the last target is and what is wrong with it, from a result whose findings are in.
// `steps` is the outputs' largest error in quantization steps.
std::string verdict_of(const Result& result, const Diagnosis& diagnosis, bool all_identical, Figure steps);

}  // namespace layerscope::diagnosis
