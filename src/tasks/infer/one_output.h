#pragma once

#include "tasks/infer/evidence.h"

namespace layerscope {

// What one output is, by its shape, its values, its name and the labels. Empty if that is not plain.
std::optional<TaskKind> guess_kind(const TaskEvidence& evidence, const std::string& output);

// Empty if the output's shape or type cannot be of that kind.
std::optional<Task> task_of_output(const TaskEvidence& evidence, const std::string& output, TaskKind kind);

}  // namespace layerscope
