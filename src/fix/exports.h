#pragma once

// What a vendor's converter is given.

#include "fix/edits.h"
#include "target/backend.h"

namespace layerscope {

// The edits, settled ones too, as plain data for each backend to write in its converter's format.
std::vector<ExportedChange> exported_changes(const EditableModel& model, const Edits& edits);

// A float model with the repairs that no converter's settings can hold, under the reference's names. Weights that were
// rounded on purpose hold their rounded values. Empty if there is no such repair.
std::optional<Graph> repaired_float_model(const EditableModel& model, const Edits& edits);

}  // namespace layerscope
