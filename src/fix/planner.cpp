#include "fix/planner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace layerscope {
namespace {

// Every change is also a conversion and a line to review. This is its price, as a share of the average site's cost.
constexpr double change_price = 0.2;
// Eight more bits, less the one kept as headroom, at 6 dB each.
constexpr double sixteen_bit_noise_factor = 1.0 / (1 << 14);

// The site as it was before its last edit: with its free repair, if it had one, or else as the model has it.
Proposal fallback(const EditableModel& model, const SearchState& state, size_t site, const Noise& unedited) {
  const auto repair = state.free_repairs.find(site);
  if (repair != state.free_repairs.end() && repair->second.edit.precision != state.edits.at(site).precision)
    return {site, repair->second.edit, repair->second.noise};
  return {site, {.precision = precision_of(model.sites[site].encoding)}, unedited};
}

void fall_back(SearchState& state, const Proposal& earlier) {
  const size_t site = earlier.site;
  state.noise[site] = earlier.noise;
  if (earlier.edit.kind.empty()) {
    state.edits.erase(site);
    state.gains.erase(site);
    state.free_repairs.erase(site);
  } else {
    state.edits[site] = earlier.edit;
    state.gains[site] = state.free_repairs.at(site).gain_db;
  }
}

// Finds the best of many candidates whose values only fall as others are taken. So few have to be valued again.
class BestFirst {
 public:
  explicit BestFirst(size_t count) : bounds_(count, HUGE_VAL) {}

  // Empty if none is worth more than 0.
  std::optional<size_t> find(const std::function<double(size_t)>& value_of) {
    std::vector<bool> is_current(bounds_.size());
    while (true) {
      const auto best = std::ranges::max_element(bounds_);
      if (best == bounds_.end() || !(*best > 0)) return std::nullopt;
      const auto index = static_cast<size_t>(best - bounds_.begin());
      if (is_current[index]) return index;
      *best = value_of(index);
      is_current[index] = true;
    }
  }
  void may_have_risen(size_t index) { bounds_[index] = HUGE_VAL; }

 private:
  std::vector<double> bounds_;
};

}  // namespace

Planner::Planner(const EditableModel& model, const CostModel& costs, const SearchState& state, Goal goal)
    : model_(model),
      costs_(costs),
      state_(state),
      goal_(std::move(goal)),
      total_(sum_of(state.noise)),
      price_of_change_(change_price * costs.cost({}) / static_cast<double>(model.sites.size())) {}

Noise Planner::total_after(Noise total, const std::vector<Noise>& noise, const Move& move) const {
  for (const Proposal& proposal : move) {
    const Noise& before = noise[proposal.site];
    for (size_t i = 0; i < total_.size(); ++i) total[i] = std::max(total[i] - before[i], 0.0) + proposal.noise[i];
  }
  return total;
}

// The sites' noise was measured on a few samples, so it gives only the factor by which the measured noise changes.
Noise Planner::predict(const Noise& total) const {
  Noise noise = state_.accuracy.noise;
  for (size_t i = 0; i < noise.size(); ++i) noise[i] *= (total[i] + no_noise) / (total_[i] + no_noise);
  return noise;
}

// What the move adds to the cost, or saves of it.
double Planner::price(const Edits& edits, const Move& move) const {
  std::map<size_t, Precision> changes;
  for (const Proposal& proposal : move) changes[proposal.site] = proposal.edit.precision;
  return std::abs(costs_.added_cost(edits, changes)) + price_of_change_ * static_cast<double>(move.size());
}

double Planner::gain_db(const std::vector<Move>& moves) const {
  Noise total = total_;
  for (const Move& move : moves) total = total_after(total, state_.noise, {move.front()});
  return gain_towards(goal_, state_.accuracy.noise, predict(total));
}

std::vector<Move> Planner::choose_step(std::vector<Move>& moves, double wanted_db) const {
  Edits edits = state_.edits;
  std::vector<Noise> noise = state_.noise;
  Noise total = total_;
  std::vector<Move> step;
  std::multimap<size_t, size_t> moves_of_site;
  for (size_t i = 0; i < moves.size(); ++i) {
    for (const Proposal& proposal : moves[i]) moves_of_site.emplace(proposal.site, i);
  }
  BestFirst candidates(moves.size());
  while (gain_towards(goal_, state_.accuracy.noise, predict(total)) < wanted_db) {
    const double noise_now = excess(predict(total), goal_);
    const std::optional<size_t> best = candidates.find([&](size_t i) {
      const double removed = noise_now - excess(predict(total_after(total, noise, moves[i])), goal_);
      return removed > 0 && !moves[i].empty() ? removed / price(edits, moves[i]) : 0;
    });
    if (!best) break;
    total = total_after(total, noise, moves[*best]);
    for (const Proposal& proposal : moves[*best]) {
      edits[proposal.site] = {.precision = proposal.edit.precision};
      noise[proposal.site] = proposal.noise;
      // The other moves that hold this site have become cheaper.
      const auto [first, last] = moves_of_site.equal_range(proposal.site);
      for (auto entry = first; entry != last; ++entry) candidates.may_have_risen(entry->second);
      moves_of_site.erase(first, last);
    }
    step.push_back(std::exchange(moves[*best], {}));
  }
  std::erase_if(moves, [](const Move& move) { return move.empty(); });
  return step;
}

std::optional<SearchState> Planner::without_surplus(const std::vector<Noise>& unedited, size_t most) const {
  std::optional<SearchState> trimmed;
  Noise total = total_;
  const Goal all_outputs{.factors = goal_.factors};
  BestFirst candidates(model_.sites.size());
  for (size_t dropped = 0; dropped < most; ++dropped) {
    const SearchState& state = trimmed ? *trimmed : state_;
    const double noise_now = excess(predict(total), all_outputs);
    const std::optional<size_t> site = candidates.find([&](size_t i) -> double {
      if (!state.edits.contains(i)) return 0;
      const Move move = {fallback(model_, state, i, unedited[i])};
      const Noise noise = predict(total_after(total, state.noise, move));
      if (goal_.shortfall_db(noise) > 0 || is_needed_by_weights(model_, state.edits, i, move[0].edit.precision))
        return 0;
      return price(state.edits, move) / (std::max(excess(noise, all_outputs) - noise_now, 0.0) + no_noise);
    });
    if (!site) break;
    const Proposal earlier = fallback(model_, state, *site, unedited[*site]);
    total = total_after(total, state.noise, {earlier});
    if (!trimmed) trimmed = state_;
    fall_back(*trimmed, earlier);
    candidates.may_have_risen(*site);
    for (const Product& product : model_.products) {
      if (product.weights.site == site && product.input.site) candidates.may_have_risen(*product.input.site);
    }
  }
  return trimmed;
}

// Hardware multiplies wide weights only with wide inputs, and a float input makes the whole product float.
std::vector<Move> raising_moves(const EditableModel& model, const SearchState& state,
                                const std::vector<Precision>& precisions, const std::map<size_t, ValueRange>& seen) {
  const auto raise = [&](Move& move, std::optional<size_t> site, Precision precision) {
    if (!site || precision_at(model, state.edits, *site) >= precision) return;
    if (std::ranges::count(move, *site, &Proposal::site) > 0) return;
    Noise noise = state.noise[*site];
    for (double& part : noise) part *= precision == Precision::float32 ? 0 : sixteen_bit_noise_factor;
    const ValueRange range = seen.contains(*site) ? seen.at(*site) : ValueRange{};
    move.push_back({*site, raised(model, state.edits, *site, precision, range), noise});
  };
  std::vector<Move> moves;
  for (size_t site = 0; site < model.sites.size(); ++site) {
    const auto next = std::ranges::upper_bound(precisions, precision_at(model, state.edits, site));
    if (next == precisions.end()) continue;
    Move move;
    raise(move, site, *next);
    for (const Product& product : model.products) {
      if (product.weights.site == site && model.sites[site].weight) raise(move, product.input.site, *next);
      if (product.input.site == site && *next == Precision::float32) raise(move, product.weights.site, *next);
    }
    moves.push_back(std::move(move));
  }
  return moves;
}

}  // namespace layerscope
