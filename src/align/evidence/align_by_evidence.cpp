// Pairs dumps with the reference's tensors, from the strongest evidence to the weakest:
// 1. names that the values do not refute;
// 2. values that fit the reference, or the float operators replayed on the dumps paired so far;
// 3. for a dump that fits nothing, the slot in which it explains the dumps after it; then back to 2;
// 4. size and order.

#include <algorithm>

#include "align/evidence/explain.h"
#include "align/evidence/search.h"
#include "align/evidence/steps.h"

namespace layerscope::evidence {
namespace {

class Aligner {
 public:
  Aligner(const Graph& reference, const std::vector<TargetTensor>& tensors, const Probe& probe)
      : board_(reference, tensors, probe), replayer_(board_) {}

  Alignment run(const PairOverrides& overrides) {
    search_slots(board_, board_.open_dumps(), Reach::wide);
    pair_by_name(board_, replayer_, overrides);
    confirm_names(board_);
    pair_by_values(board_, Demand::clear);
    question_odd_layouts(board_, replayer_);
    follow_values();
    cross_broken_layers();
    for (const size_t dump : board_.open_dumps()) {
      if (board_.dumps[dump].named_slot) pair_as_named(board_, nullptr, dump);
    }
    while (pair_by_values(board_, is_spent() ? Demand::related : Demand::close) > 0) {
    }
    pair_by_order(board_, is_spent() ? nullptr : &replayer_);
    return explain(board_);
  }

 private:
  bool is_spent() const { return rounds_left_ == 0 || searches_left_ == 0; }

  // Replays and pairs in turn, until nothing more fits closely.
  void follow_values() {
    while (!is_spent()) {
      std::vector<size_t> open = board_.open_dumps();
      if (open.empty()) return;
      --rounds_left_;
      searches_left_ -= std::min(searches_left_, open.size());
      replayer_.update();
      const size_t confirmed = confirm_names(board_);
      std::erase_if(open, [&](size_t dump) { return board_.dumps[dump].named_slot.has_value(); });
      search_slots(board_, open, board_.reach_in_use());
      if (confirmed + pair_by_values(board_, Demand::clear) > 0) continue;
      if (pair_by_values(board_, Demand::close) == 0) return;
    }
  }

  void cross_broken_layers() {
    size_t start = 0;
    while (!is_spent()) {
      const std::optional<size_t> dump = pair_by_consequences(board_, replayer_, start, trials_left_);
      if (!dump) return;
      const std::optional<Match>& match = board_.dumps[*dump].match;
      if (match && match->basis == Basis::consequences) {
        start = *dump;
        if (!match->fit.is_related() || ++mild_breaks_ <= mild_breaks_reopened) reopen_after(*dump);
      }
      follow_values();
    }
  }

  // A dump after a broken layer may have been taken for a tensor that it merely resembles, such as a skipped branch.
  void reopen_after(size_t broken) {
    const size_t broken_slot = board_.dumps[broken].match->slot;
    for (size_t dump = broken + 1; dump < board_.dumps.size(); ++dump) {
      const std::optional<Match>& match = board_.dumps[dump].match;
      if (!match || match->basis != Basis::values) continue;
      if (board_.is_near_ancestor(match->slot, broken_slot) || board_.is_near_ancestor(broken_slot, match->slot))
        board_.release(dump);
    }
  }

  static constexpr size_t mild_breaks_reopened = 4;

  Board board_;
  Replayer replayer_;
  // Bounds for targets in which nothing fits, such as 2-bit ones. A round costs up to one inference for each sample.
  size_t rounds_left_ = 96;
  size_t searches_left_ = 30000;
  size_t trials_left_ = 600;
  size_t mild_breaks_ = 0;
};

}  // namespace
}  // namespace layerscope::evidence

namespace layerscope {

Alignment align_by_evidence(const Graph& reference, const std::vector<TargetTensor>& tensors, const Probe& probe,
                            const PairOverrides& overrides) {
  return evidence::Aligner(reference, tensors, probe).run(overrides);
}

}  // namespace layerscope
