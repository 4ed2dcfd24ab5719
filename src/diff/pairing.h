#pragma once

#include <vector>

#include "diff/entries.h"

namespace layerscope {

struct EntryPair {
  const DiffEntry* left = nullptr;
  const DiffEntry* right = nullptr;
};

struct EntryPairing {
  std::vector<EntryPair> pairs;  // In the left side's order.
  std::vector<UnpairedFile> unpaired;
};

// By name, then without the extension, then without stage words. A name that fits several files pairs with none.
EntryPairing pair_entries(const DiffListing& left, const DiffListing& right);

}  // namespace layerscope
