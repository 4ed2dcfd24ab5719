#pragma once

#include <cstddef>
#include <vector>

#include "align/evidence/board.h"

namespace layerscope::evidence {

// What the pairs so far say about where a free slot's dump would stand, and whether it would have one.
class Surroundings {
 public:
  explicit Surroundings(const Board& board);

  // True if the dumps are listed in an order in which they could have been computed.
  bool is_ordered() const { return ordered_; }
  // True if the dump comes after those of the slot's ancestors and before those of its descendants, or order says
  // nothing.
  bool is_in_place(size_t dump, size_t slot) const;
  // From 0 to 1: how often this target dumps such a tensor.
  double habit(size_t slot) const { return habits_[slot]; }
  // All of these as one score, in which 1 is a clear preference.
  double likelihood(size_t dump, size_t slot) const;

  // False for inputs and outputs. They are often saved apart from the rest, so their positions say nothing.
  bool is_inner(size_t slot) const;

 private:
  void bound_positions();
  void find_neighbours();
  void count_habits();

  const Board* board_;
  bool ordered_ = true;
  bool in_graph_order_ = true;     // The very order of the reference's nodes.
  std::vector<ptrdiff_t> after_;   // By slot: the last dump among its nearest paired ancestors.
  std::vector<ptrdiff_t> before_;  // The first among its nearest paired descendants.
  std::vector<double> skipped_;    // How many dumps would be missing between it and those ancestors.
  std::vector<double> habits_;
  std::vector<size_t> slot_before_;  // By dump: the slots of the nearest paired dumps.
  std::vector<size_t> slot_after_;
};

}  // namespace layerscope::evidence
