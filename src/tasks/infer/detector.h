#pragma once

#include "tasks/infer/evidence.h"

namespace layerscope {

// The detector that some of `outputs` make up, if their shapes and values fit one of the known layouts. With labelled
// boxes it also settles what only they can show, and fails if their categories cannot be the model's classes.
std::optional<Task> infer_detector(const TaskEvidence& evidence, const std::vector<std::string>& outputs, Notes& notes);

}  // namespace layerscope
