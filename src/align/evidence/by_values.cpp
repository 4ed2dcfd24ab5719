#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "align/evidence/search.h"
#include "align/evidence/steps.h"
#include "align/evidence/surroundings.h"
#include "base/text.h"

namespace layerscope::evidence {
namespace {

constexpr double clear_margin = 2;  // The next best slot has at least this many times the misfit.

// A dump, and the free slots that it fits best and equally well.
struct Bid {
  size_t dump = 0;
  std::vector<Candidate> tied;
  std::optional<Candidate> runner_up;

  double margin() const { return runner_up ? runner_up->fit.misfit / std::max(tied.front().fit.misfit, 1e-12) : 1e12; }
};

std::optional<Bid> make_bid(Board& board, size_t index, Demand demand) {
  Dump& dump = board.dumps[index];
  dump.copy_of.reset();
  if (dump.named_slot || dump.candidates.empty()) return std::nullopt;
  const Candidate& best = dump.candidates.front();
  if (!(demand == Demand::related ? best.fit.is_related() : best.fit.is_close())) return std::nullopt;
  Bid bid{index};
  for (const Candidate& candidate : dump.candidates) {
    if (!board.slots[candidate.slot].is_free()) continue;
    // Tensors that differ by less than the noise, such as by a tiny bias, are left to the order in the end.
    constexpr double within_noise = 1.3;
    const bool near = demand == Demand::close && candidate.fit.misfit <= within_noise * best.fit.misfit &&
                      board.slots[best.slot].is_free();
    if (near || fits_as_well(board, candidate, best)) {
      bid.tied.push_back(candidate);
    } else if (!bid.runner_up && board.slots[candidate.slot].content != board.slots[best.slot].content) {
      bid.runner_up = candidate;
    }
  }
  if (bid.tied.empty() && best.fit.is_close()) dump.copy_of = best.slot;
  if (bid.tied.empty()) return std::nullopt;
  return bid;
}

// Bids that compete for a slot, directly or through others. Uncontested ones come first, as they show what is usual.
std::vector<std::vector<Bid>> group_rivals(const std::vector<Bid>& bids, size_t slot_count) {
  std::vector<size_t> leader(slot_count);
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](size_t slot) {
    while (leader[slot] != slot) slot = leader[slot] = leader[leader[slot]];
    return slot;
  };
  for (const Bid& bid : bids) {
    for (const Candidate& candidate : bid.tied) leader[find(candidate.slot)] = find(bid.tied.front().slot);
  }
  std::map<size_t, std::vector<Bid>> by_leader;
  for (const Bid& bid : bids) by_leader[find(bid.tied.front().slot)].push_back(bid);
  std::vector<std::vector<Bid>> groups;
  for (auto& [slot, group] : by_leader) groups.push_back(std::move(group));
  std::ranges::stable_partition(groups,
                                [](const auto& group) { return group.size() == 1 && group.front().tied.size() == 1; });
  return groups;
}

Match value_match(const Board& board, const Bid& bid, const Candidate& chosen) {
  Match match{chosen, Basis::values, chosen.fit.is_close() ? 0.99 : 0.6};
  std::vector<std::string> equal;
  std::vector<std::string> alike;
  for (const Candidate& other : bid.tied) {
    const Slot& slot = board.slots[other.slot];
    if (other.slot != chosen.slot)
      (slot.content == board.slots[chosen.slot].content ? equal : alike).push_back(slot.name);
  }
  if (bid.margin() < clear_margin) alike.push_back(board.slots[bid.runner_up->slot].name);
  if (!equal.empty())
    match.doubts.push_back(
        fmt::format("the reference has the same values in {}; chosen by order", list_some(equal, 3)));
  if (!alike.empty()) {
    match.doubts.push_back(fmt::format("ambiguous: it fits {} nearly as well", list_some(alike, 3)));
    match.confidence *= 0.6;
  }
  return match;
}

// What decides between dumps and slots that values cannot tell apart. Any pair is worth more than every preference.
double worth(const Board& board, const Bid& bid, const Candidate& candidate, bool rounded) {
  constexpr double any_pair = 100;
  const std::vector<size_t>& named = board.dumps[bid.dump].name.slots;
  double worth = any_pair + board.conformity(candidate.form, candidate.slot);
  if (!fits_as_well(board, candidate, bid.tied.front())) worth -= 3;
  if (rounded) worth += 8;
  if (std::ranges::count(named, candidate.slot) > 0) worth += 4;
  if (!candidate.codes) worth += 2;
  if (board.graph.is_output(board.slots[candidate.slot].name)) worth += 1;
  if (board.slots[candidate.slot].node == nullptr) worth += 0.5;
  return worth;
}

// The best assignment that keeps both orders, as in a longest common subsequence.
size_t assign_in_order(Board& board, const std::vector<Bid>& bids) {
  std::map<size_t, size_t> column_of;
  for (const Bid& bid : bids) {
    for (const Candidate& candidate : bid.tied) column_of[candidate.slot];
  }
  size_t columns = 0;
  for (auto& [slot, column] : column_of) column = columns++;
  std::vector best(bids.size() + 1, std::vector<double>(columns + 1));
  std::vector chosen(bids.size(), std::vector<const Candidate*>(columns));
  for (size_t row = bids.size(); row-- > 0;) {
    const Bid& bid = bids[row];
    for (const Candidate& candidate : bid.tied) chosen[row][column_of[candidate.slot]] = &candidate;
    const bool rounded = bids.size() > 1 && is_rounded(board, bid.dump, bid.tied.front());
    const double closeness = -std::log10(bid.tied.front().fit.misfit + 1e-12) / 10;
    for (size_t column = columns; column-- > 0;) {
      const double without = std::max(best[row + 1][column], best[row][column + 1]);
      const Candidate*& candidate = chosen[row][column];
      const double with =
          candidate == nullptr ? 0 : worth(board, bid, *candidate, rounded) + closeness + best[row + 1][column + 1];
      constexpr double indifference = 0.05;  // Within this, the earlier dump and slot win.
      if (with + indifference < without) candidate = nullptr;
      best[row][column] = std::max(with, without);
    }
  }
  size_t paired = 0;
  for (size_t row = 0, column = 0; row < bids.size() && column < columns;) {
    if (const Candidate* candidate = chosen[row][column]) {
      board.pair(bids[row].dump, value_match(board, bids[row], *candidate));
      ++paired, ++row, ++column;
    } else {
      ++(best[row + 1][column] >= best[row][column + 1] ? row : column);
    }
  }
  return paired;
}

size_t settle_bids(Board& board, const std::vector<size_t>& dumps, Demand demand) {
  std::vector<Bid> bids;
  for (const size_t dump : dumps) {
    if (std::optional<Bid> bid = make_bid(board, dump, demand)) bids.push_back(std::move(*bid));
  }
  size_t paired = 0;
  for (const std::vector<Bid>& group : group_rivals(bids, board.slots.size())) {
    const bool clear = std::ranges::all_of(group, [](const Bid& bid) { return bid.margin() >= clear_margin; });
    if (clear || demand != Demand::clear) paired += assign_in_order(board, group);
  }
  return paired;
}

}  // namespace

size_t pair_by_values(Board& board, Demand demand) {
  // A handful of values can fit by chance, so they wait for the others, and count only where the order agrees.
  constexpr double handful = 24;
  std::vector<size_t> large;
  std::vector<size_t> small;
  for (const size_t dump : board.open_dumps()) {
    const std::vector<Candidate>& candidates = board.dumps[dump].candidates;
    (!candidates.empty() && candidates.front().fit.count < handful ? small : large).push_back(dump);
  }
  const size_t paired = settle_bids(board, large, demand);
  if (small.empty()) return paired;
  const Surroundings around(board);
  for (const size_t dump : small) {
    std::erase_if(board.dumps[dump].candidates, [&](const Candidate& candidate) {
      constexpr double beyond_chance = 1e-8;
      return candidate.fit.misfit > beyond_chance && around.is_inner(candidate.slot) &&
             !around.is_in_place(dump, candidate.slot);
    });
  }
  return paired + settle_bids(board, small, demand);
}

}  // namespace layerscope::evidence
