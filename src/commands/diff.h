#pragma once

#include "diff/diff.h"

namespace layerscope {

// The values that `DiffOptions::columns` may have.
std::vector<std::string> diff_column_sets();

// `compare_files`, and the CSV where one is asked for.
DiffResult diff(const DiffOptions& options, Progress& progress);

}  // namespace layerscope
