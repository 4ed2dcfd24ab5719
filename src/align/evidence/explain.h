#pragma once

#include "align/evidence/board.h"

namespace layerscope::evidence {

// How to get real values in the reference's layout from `Dump::samples`.
Reading working_reading(const Board& board, size_t dump, const Candidate& candidate);

// The pairs with their inferences in words, and a reason for each slot without one.
Alignment explain(const Board& board);

}  // namespace layerscope::evidence
