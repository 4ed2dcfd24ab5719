#include "fix/planner.h"

#include <algorithm>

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
  while (gain_towards(goal_, state_.accuracy.noise, predict(total)) < wanted_db) {
    const double noise_now = excess(predict(total), goal_);
    auto best = moves.end();
    double best_value = 0;
    for (auto move = moves.begin(); move != moves.end(); ++move) {
      const double removed = noise_now - excess(predict(total_after(total, noise, *move)), goal_);
      const double value = removed > 0 ? removed / price(edits, *move) : 0;
      if (value > best_value) std::tie(best, best_value) = std::pair(move, value);
    }
    if (best == moves.end()) break;
    total = total_after(total, noise, *best);
    for (const Proposal& proposal : *best) {
      edits[proposal.site] = {.precision = proposal.edit.precision};
      noise[proposal.site] = proposal.noise;
    }
    step.push_back(std::move(*best));
    moves.erase(best);
  }
  return step;
}

std::optional<SearchState> Planner::without_surplus(const std::vector<Noise>& unedited, size_t most) const {
  std::optional<SearchState> trimmed;
  Noise total = total_;
  const Goal all_outputs{.factors = goal_.factors};
  for (size_t dropped = 0; dropped < most; ++dropped) {
    const SearchState& state = trimmed ? *trimmed : state_;
    const double noise_now = excess(predict(total), all_outputs);
    std::optional<Proposal> best;
    double best_value = 0;
    for (const auto& [site, edit] : state.edits) {
      const Move move = {fallback(model_, state, site, unedited[site])};
      const Noise noise = predict(total_after(total, state.noise, move));
      if (goal_.shortfall_db(noise) > 0 || is_needed_by_weights(model_, state.edits, site, move[0].edit.precision)) {
        continue;
      }
      const double value =
          price(state.edits, move) / (std::max(excess(noise, all_outputs) - noise_now, 0.0) + no_noise);
      if (value > best_value) std::tie(best, best_value) = std::pair(move[0], value);
    }
    if (!best) break;
    total = total_after(total, state.noise, {*best});
    if (!trimmed) trimmed = state_;
    fall_back(*trimmed, *best);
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
