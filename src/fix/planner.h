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
  Planner(const CostModel& costs, const SearchState& state, Goal goal);

  // What the moves would gain together.
  double gain_db(const std::vector<Move>& moves) const;
  double lost_mac_share(const Move& move) const;
  // Takes the moves with the most gain for their cost out of `moves`, until they should gain `wanted_db`.
  std::vector<Move> choose_step(std::vector<Move>& moves, double wanted_db) const;
  // Up to `most` raised sites that the goal should not need, those that cost the most for their gain first.
  std::vector<size_t> surplus(size_t most) const;

 private:
  Noise predict(const Noise& total) const;
  double price(const Precisions& now, const Move& move) const;

  const EditableModel& model_;
  const CostModel& costs_;
  const SearchState& state_;
  Goal goal_;
  Precisions precisions_;
  Noise total_;  // The sum over the sites, in the state that was measured.
};

// For each site, a move to its next wider precision. `seen` has the ranges of the activations' float values.
std::vector<Move> raising_moves(const SearchState& state, const RepairRules& rules,
                                const std::map<size_t, ValueRange>& seen);

}  // namespace layerscope
