#pragma once

#include <map>

#include "align/evidence/board.h"
#include "runtime/session.h"

namespace layerscope::evidence {

// What the layers after a slot say about a guess at its dump.
struct Verdict {
  double support = 0;    // How much better their dumps fit with it, in decades of misfit.
  double objection = 0;  // How much worse the paired ones fit.
  std::string witness;   // The dump that gains most.
};

// Runs the float operators on the dumps' values. After a broken layer nothing resembles the reference any more, but
// each healthy layer still resembles what its operator makes of the dumps before it.
class Replayer {
 public:
  explicit Replayer(Board& board) : board_(&board) {}

  // Brings every slot's `replayed` up to date with the pairs.
  void update();
  // Replays the next few operators on `dump`, read as the candidate says.
  Verdict try_out(size_t dump, const Candidate& candidate);

 private:
  using Samples = std::vector<Tensor>;
  using Changes = std::map<size_t, Samples>;  // By slot.

  Samples real_values(size_t dump, const Candidate& candidate) const;
  const Samples& current_values(size_t slot, const Changes& changes) const;
  const Session* session_for(const Node& node);
  // Nothing if the operator cannot run on these values.
  std::optional<Samples> compute(size_t slot, const Changes& changes);

  Board* board_;
  std::optional<Graph> folded_;
  std::map<const Node*, std::optional<Session>> sessions_;
  struct Fed {
    size_t dump = 0;
    Form form;
    Samples samples;
  };
  std::map<size_t, Fed> fed_;  // By slot: the pairs as of the last update.
};

}  // namespace layerscope::evidence
