#pragma once

#include "backends/dumps/dump_folder.h"

namespace layerscope {

// Gives a dump's encoding, which states no type, that of the file's integers, or else the narrowest that holds the
// codes of the first samples. Returns true if that was a guess.
bool settle_code_type(const std::vector<Path>& sample_folders, DumpFile& dump);

}  // namespace layerscope
