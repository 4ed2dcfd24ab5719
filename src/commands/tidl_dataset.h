#pragma once

#include <string>
#include <vector>

#include "commands/tidl_config.h"

namespace layerscope {

// The first `most` files of a data set, in the order in which TI's loader reads them, so that frame N here is frame N
// there. Most of the loaders shuffle.
std::vector<std::string> tidl_dataset_files(const TidlDataset& dataset, size_t most);

}  // namespace layerscope
