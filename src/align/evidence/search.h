#pragma once

#include "align/evidence/board.h"

namespace layerscope::evidence {

// Fills each dump's `candidates` with the few slots that it fits best, taken or not.
void search_slots(Board& board, const std::vector<size_t>& dumps, Reach reach);

// The dump as this slot in each possible form: the best fit first, or the neighbours' form where values cannot tell.
std::vector<Candidate> rank_forms(const Board& board, size_t dump, size_t slot, Reach reach);
// The first of those, looking wide unless a usual form fits closely. Nothing if the sizes rule the slot out.
std::optional<Candidate> best_form(const Board& board, size_t dump, size_t slot);

// True if values cannot tell `other` from `best`.
bool fits_as_well(const Board& board, const Candidate& other, const Candidate& best);
// True for what a quantized layer hands on, as opposed to its result before rounding.
bool is_rounded(const Board& board, size_t dump, const Candidate& candidate);

}  // namespace layerscope::evidence
