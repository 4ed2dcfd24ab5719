#pragma once

#include <string>

#include "diff/entries.h"

namespace layerscope {

struct DiffOperand {
  const DiffEntry& entry;
  const DiffSide& options;  // Checked, with a layout on both sides or on neither.
  std::string side;         // "left" or "right".
};

// The row of one pair, without its names. Bad files give a row that says so.
DiffRow compare_entries(const DiffOperand& reference, const DiffOperand& target, bool exact);

}  // namespace layerscope
