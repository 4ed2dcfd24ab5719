#pragma once

#include <string>
#include <vector>

#include "backends/dumps/dump_folder.h"
#include "backends/horizon/build.h"
#include "base/notes.h"

namespace layerscope::horizon {

// True for the names that `hrt_model_exec` gives its dumps.
bool is_board_dump(const DumpFile& file);

// Those of `listed` that are worth comparing, with what their names and `model_info` say about them.
std::vector<DumpFile> describe_board_dumps(const std::vector<Path>& sample_folders, const std::vector<DumpFile>& listed,
                                           const std::vector<ModelTensor>& model_info, Notes& notes);

// Gives the files of `hb_mapper infer` their tensors' names, type and encodings, and puts them in graph order.
void describe_emulator_dumps(std::vector<DumpFile>& dumps, const Build& build);

}  // namespace layerscope::horizon
