#include "align/evidence/surroundings.h"

#include <algorithm>
#include <map>

namespace layerscope::evidence {
namespace {

constexpr ptrdiff_t unbounded = PTRDIFF_MAX;

// How often an operator's output is dumped, until this target shows its own habit.
double presumed_habit(const Slot& slot, bool fusable) {
  constexpr double of_fusable = 0.2;
  constexpr double of_input = 0.35;
  constexpr double of_others = 0.7;
  if (fusable) return of_fusable;
  return slot.node == nullptr ? of_input : of_others;
}

}  // namespace

Surroundings::Surroundings(const Board& board)
    : board_(&board),
      after_(board.slots.size(), -1),
      before_(board.slots.size(), unbounded),
      skipped_(board.slots.size()) {
  bound_positions();
  find_neighbours();
  count_habits();
}

bool Surroundings::is_inner(size_t slot) const {
  return board_->slots[slot].node != nullptr && !board_->graph.is_output(board_->slots[slot].name);
}

bool Surroundings::is_in_place(size_t dump, size_t slot) const {
  return !ordered_ || (std::cmp_less(after_[slot], dump) && std::cmp_less(dump, before_[slot]));
}

double Surroundings::likelihood(size_t dump, size_t slot) const {
  constexpr double per_skipped_dump = 0.4;
  constexpr double most_skipped = 4;
  constexpr double tie_break = 1e-3;
  double score =
      1.5 * habit(slot) - per_skipped_dump * std::min(skipped_[slot], most_skipped) - tie_break * skipped_[slot];
  if (is_in_place(dump, slot)) score += 2;
  if (in_graph_order_ && slot_before_[dump] <= slot && slot < slot_after_[dump]) score += 1.5;
  return score;
}

void Surroundings::bound_positions() {
  const std::vector<Slot>& slots = board_->slots;
  const auto position = [&](size_t slot, ptrdiff_t otherwise) {
    return slots[slot].dump && is_inner(slot) ? static_cast<ptrdiff_t>(*slots[slot].dump) : otherwise;
  };
  size_t agreeing = 0;
  size_t checked = 0;
  for (size_t i = 0; i < slots.size(); ++i) {
    for (const size_t parent : slots[i].parents) after_[i] = std::max(after_[i], position(parent, after_[parent]));
    if (position(i, -1) < 0 || after_[i] < 0) continue;
    ++checked;
    if (after_[i] < position(i, -1)) ++agreeing;
  }
  for (size_t i = slots.size(); i-- > 0;) {
    for (const size_t parent : slots[i].parents) before_[parent] = std::min(before_[parent], position(i, before_[i]));
  }
  constexpr double least_agreement = 0.85;
  ordered_ = static_cast<double>(agreeing) >= least_agreement * static_cast<double>(checked);
}

void Surroundings::find_neighbours() {
  const std::vector<Dump>& dumps = board_->dumps;
  const auto slot_of = [&](size_t dump, size_t otherwise) {
    return dumps[dump].match && is_inner(dumps[dump].match->slot) ? dumps[dump].match->slot : otherwise;
  };
  slot_before_.assign(dumps.size(), 0);
  slot_after_.assign(dumps.size(), SIZE_MAX);
  for (size_t i = 1; i < dumps.size(); ++i) {
    slot_before_[i] = slot_of(i - 1, slot_before_[i - 1]);
    const size_t mirrored = dumps.size() - i;
    slot_after_[mirrored - 1] = slot_of(mirrored, slot_after_[mirrored]);
  }
  in_graph_order_ = std::ranges::is_sorted(slot_after_);
}

void Surroundings::count_habits() {
  const std::vector<Slot>& slots = board_->slots;
  struct Count {
    double dumped = 0;
    double seen = 0;
  };
  // After the last pair, a slot without one may simply not have been recognised yet.
  const auto is_passed_over = [&](size_t slot) { return !slots[slot].dump && before_[slot] != unbounded; };
  std::vector<std::pair<std::string, bool>> kinds;  // The operator, and whether it can be fused with the next.
  std::map<std::pair<std::string, bool>, Count> counts;
  for (size_t i = 0; i < slots.size(); ++i) {
    Count& count = counts[kinds.emplace_back(slots[i].node != nullptr ? slots[i].node->op : "",
                                             board_->fused_successor(i).has_value())];
    count.dumped += slots[i].dump ? 1 : 0;
    count.seen += slots[i].dump || is_passed_over(i) ? 1 : 0;
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    const Count& count = counts[kinds[i]];
    const double others_seen = count.seen - (is_passed_over(i) ? 1 : 0);
    const double habit = (count.dumped + presumed_habit(slots[i], kinds[i].second)) / (others_seen + 1);
    habits_.push_back(board_->graph.is_output(slots[i].name) ? 1 : habit);
    for (const size_t parent : slots[i].parents) {
      if (!slots[parent].dump) skipped_[i] = std::max(skipped_[i], skipped_[parent] + habits_[parent]);
    }
  }
}

}  // namespace layerscope::evidence
