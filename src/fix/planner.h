#pragma once

#include <map>
#include <optional>
#include <vector>

#include "fix/cost.h"
#include "fix/goal.h"
#include "fix/search_state.h"

namespace layerscope {

// Chooses what to try next without running anything: it takes the outputs' noise to change as the sum of the sites'
// noise does. It needs a state whose sites are ranked.
class Planner {
 public:
  Planner(const EditableModel& model, const CostModel& costs, const SearchState& state, Goal goal);

  // What the first edit of each move would gain, all together.
  double gain_db(const std::vector<Move>& moves) const;
  // Takes the moves with the most gain for their cost out of `moves`, until they should gain `wanted_db`.
  std::vector<Move> choose_step(std::vector<Move>& moves, double wanted_db) const;
  // The state without up to `most` edits, those that save the most for their gain, as long as the goal should still be
  // met. `unedited` is each site's noise in the starting model. Empty if no edit can be spared.
  std::optional<SearchState> without_surplus(const std::vector<Noise>& unedited, size_t most) const;

 private:
  Noise total_after(Noise total, const std::vector<Noise>& noise, const Move& move) const;
  Noise predict(const Noise& total) const;
  double price(const Edits& edits, const Move& move) const;

  const EditableModel& model_;
  const CostModel& costs_;
  const SearchState& state_;
  Goal goal_;
  Noise total_;  // The sum over the sites, in the state that was measured.
  double price_of_change_;
};

// For each site, a move to the first of `precisions` that is wider than it is. `seen` has the ranges of the
// activations' float values.
std::vector<Move> raising_moves(const EditableModel& model, const SearchState& state,
                                const std::vector<Precision>& precisions, const std::map<size_t, ValueRange>& seen);

}  // namespace layerscope
