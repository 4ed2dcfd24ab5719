#pragma once

#include "tasks/infer/evidence.h"

namespace layerscope {

// The tasks that the user named, and those that the evidence makes plain. An output that stays open is in none.
// Fails if an output cannot be what it is named, or if labels fit no task.
std::vector<Task> infer_tasks(const TaskEvidence& evidence, Notes& notes);

// A detector's layout shows only in samples with something to find, so it is worth running a few more.
bool needs_more_samples(const TaskEvidence& evidence);

}  // namespace layerscope
