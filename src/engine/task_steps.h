#pragma once

#include "engine/engine.h"
#include "engine/plan.h"
#include "runtime/session.h"

namespace layerscope {

// `reference` gives every tensor, and `probed` holds what it gave for the first few of `sample_count` samples.
TaskPlan plan_tasks(const Job& job, const Session& reference, const std::vector<TensorMap>& probed,
                    size_t sample_count);

// Fills in `tasks`, and the figures of the outputs' rows that depend on what they mean.
void add_task_results(const Job& job, const Scorer& scorer, const Totals& totals, Result& result);

// Clears what shows the user's own data: the values plotted for inputs. Previews were never made.
void drop_sample_data(Result& result);

}  // namespace layerscope
