#pragma once

#include "align/evidence/board.h"
#include "align/evidence/replay.h"

namespace layerscope::evidence {

// Gives each dump whose name can be trusted, and each of the user's, its `named_slot`. Pairs those that values confirm.
void pair_by_name(Board& board, Replayer& replayer, const PairOverrides& overrides);
// Pairs an open dump with its `named_slot`, whatever the values say. They only choose the form.
void pair_as_named(Board& board, Replayer* replayer, size_t dump);
// Pairs the named dumps that fit closely by now. Returns how many.
size_t confirm_names(Board& board);

enum class Demand {
  clear,    // A close fit, and no other slot comes near.
  close,    // A close fit.
  related,  // The best of the fits that are more than chance.
};
// Pairs open dumps with the best of their `candidates`. Returns how many.
size_t pair_by_values(Board& board, Demand demand);

// Pairs the first open dump from `start` on that the dumps after it vouch for, and returns it.
std::optional<size_t> pair_by_consequences(Board& board, Replayer& replayer, size_t start, size_t& trials_left);
// Pairs what is left by size and by its place among the pairs around it.
void pair_by_order(Board& board, Replayer* replayer);
// Takes back a layout that only hides a layer which scrambles its output.
void question_odd_layouts(Board& board, Replayer& replayer);

}  // namespace layerscope::evidence
