#pragma once

#include <optional>

#include "samples/feed.h"

namespace layerscope {

// A file may stack more samples than memory holds. These view its elements in place, where their form allows.
std::optional<Tensor> view_npy(const MappedFile& file, const std::string& origin);
std::optional<Tensor> view_raw(const MappedFile& file, DType dtype, const std::string& origin);

// Makes a clip of such a view hand out copies, and give the file's pages back after each sample.
Clip copy_out_of(const MappedFile& file, Clip clip);

}  // namespace layerscope
