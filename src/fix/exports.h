#pragma once

#include "fix/edits.h"
#include "target/backend.h"

namespace layerscope {

// The edits as plain data, for each backend to write in its converter's format.
std::vector<ExportedChange> exported_changes(const EditableModel& model, const Edits& edits);

}  // namespace layerscope
