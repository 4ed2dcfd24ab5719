#pragma once

#include <functional>
#include <string>
#include <vector>

#include "diff/diff.h"
#include "files/stored_array.h"

namespace layerscope {

enum class EntryFormat { raw, text, described };

// One tensor of one side: a file, or an array in an archive.
struct DiffEntry {
  std::string name;  // Relative to the side's folder: "a/b.bin", "a.npz:b".
  std::string stem;  // Without its extension.
  Path file;
  EntryFormat format = EntryFormat::described;
  std::function<StoredArray()> open;
};

struct DiffListing {
  std::vector<DiffEntry> entries;    // In natural order.
  std::vector<std::string> ignored;  // Files that hold no tensors, such as manifests and logs.
  bool is_one_tensor = false;        // The user named it directly, so it needs no matching name.
};

DiffListing list_tensors(const Path& path, DType raw_type);

}  // namespace layerscope
