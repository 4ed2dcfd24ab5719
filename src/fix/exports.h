#pragma once

#include <map>
#include <string>

#include "fix/edits.h"

namespace layerscope {

// The edits as each vendor's converter takes them, by file name. They name the reference's tensors and nodes.
std::map<std::string, std::string> vendor_exports(const EditableModel& model, const Edits& edits);

}  // namespace layerscope
