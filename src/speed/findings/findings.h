#pragma once

#include "result/result.h"

namespace layerscope {

// Sets `speed_findings`, from the result's layers. No time is counted in two findings.
void add_speed_findings(Result& result);

}  // namespace layerscope
