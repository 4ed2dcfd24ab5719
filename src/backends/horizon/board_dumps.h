#pragma once

#include <string>
#include <vector>

#include "backends/dumps/dump_folder.h"
#include "backends/horizon/model_info.h"
#include "base/notes.h"

namespace layerscope::horizon {

// True for the names that `hrt_model_exec` gives its dumps.
bool is_board_dump(const DumpFile& file);

// The dumps worth comparing, with what their names and `model_info` say about them.
std::vector<DumpFile> describe_dumps(const std::vector<Path>& sample_folders,
                                     const std::vector<ModelTensor>& model_info, Notes& notes);

}  // namespace layerscope::horizon
