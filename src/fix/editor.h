#pragma once

// The graphs that a model and some edits make. Settled edits are always among them.

#include "fix/edits.h"

namespace layerscope {

// To be run: its weights are float constants, with their rounded values.
Graph graph_to_run(const EditableModel& model, const Edits& edits);

// Likewise, but an encoder that became float stays as a node of the same name, which makes `Rounding::codes`.
Graph graph_with_encoders(const EditableModel& model, const Edits& edits);
inline Graph unrounded_graph(const EditableModel& model) { return graph_with_encoders(model, all_in_float(model)); }

// To be saved, once it has all its branches again: in ONNX's own operators, at a later opset if the edits need one and
// the model can be converted. All else in it stays as it was, but for the biases whose scale must follow an edited
// input's.
Graph graph_to_save(const EditableModel& model, const Edits& edits);

}  // namespace layerscope
