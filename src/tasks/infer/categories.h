#pragma once

#include "tasks/infer/evidence.h"

namespace layerscope {

// Settles which category each class of a detector is, and how its boxes are written, as the reading under which the
// reference finds most of the labelled boxes. Fails if the categories cannot be the model's classes.
void fit_to_labels(const TaskEvidence& evidence, Task& task, Notes& notes);

}  // namespace layerscope
