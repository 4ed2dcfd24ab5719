#pragma once

#include "diagnose/rank/ranking.h"
#include "diagnose/rank/suspects.h"

namespace layerscope::diagnosis {

// Gives each finding whose impact was measured its part in the stand-in for the task's metric.
void weigh_by_metric(const Weighing& weighing, Ranking& ranking);

// Where the metric really dropped, shares the drop out among the findings of the stage that it was measured on, and
// orders those by it. Wrong inputs stay first.
void rank_by_metric(const std::vector<TaskResult>& tasks, const std::string& stage,
                    std::vector<RankedFinding>& findings);

}  // namespace layerscope::diagnosis
