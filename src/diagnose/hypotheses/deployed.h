#pragma once

#include "diagnose/rank/ranking.h"

namespace layerscope::diagnosis {

// Runs the target as it would be deployed, with nothing probed, and compares its outputs with the probed run's.
std::optional<RankedFinding> check_deployed(const Subject& subject, const Survey& survey);

}  // namespace layerscope::diagnosis
