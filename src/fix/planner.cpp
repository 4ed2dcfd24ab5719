#include "fix/planner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace layerscope {
namespace {

// Every change is also a line to review. This is its price, as a share of the average site's cost.
constexpr double change_price = 0.2;
// Wide products run far below a profile's peak rates, or not at all. So each point of the MACs that leaves 8 bits is
// also priced as this many points of the time, unless the profile knows better.
constexpr double wide_mac_price = 32;
// Each further bit takes 6 dB off the noise. One of them is kept as headroom.
double noise_left(Precision from, Precision to) {
  return to == Precision::float32 ? 0 : std::pow(0.25, bit_width(to) - bit_width(from) - 1);
}

std::map<size_t, Precision> changes_of(const Move& move) {
  std::map<size_t, Precision> changes;
  for (const Proposal& proposal : move) changes[proposal.site] = proposal.edit.precision;
  return changes;
}

// The sum of the sites' noise, while moves are made.
class NoiseSum {
 public:
  NoiseSum(const std::vector<Noise>& noise, Noise total) : total_(std::move(total)) {
    for (const Noise& site : noise) sites_.push_back(&site);
  }

  const Noise& total() const { return total_; }
  Noise after(const Move& move) const {
    Noise total = total_;
    for (const Proposal& proposal : move) {
      const Noise& before = *sites_[proposal.site];
      for (size_t i = 0; i < total.size(); ++i) total[i] = std::max(total[i] - before[i], 0.0) + proposal.noise[i];
    }
    return total;
  }
  // The move must outlive this.
  void make(const Move& move) {
    total_ = after(move);
    for (const Proposal& proposal : move) sites_[proposal.site] = &proposal.noise;
  }

 private:
  std::vector<const Noise*> sites_;
  Noise total_;
};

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

Planner::Planner(const CostModel& costs, const SearchState& state, Goal goal)
    : model_(*state.model),
      costs_(costs),
      state_(state),
      goal_(std::move(goal)),
      precisions_(precisions_of(model_, state.raised)),
      total_(sum_of(state.noise)) {}

// The sites' noise was measured on a few samples, so it gives only the factor by which the measured noise changes.
Noise Planner::predict(const Noise& total) const {
  Noise noise = state_.accuracy.noise;
  for (size_t i = 0; i < noise.size(); ++i) noise[i] *= (total[i] + no_noise) / (total_[i] + no_noise);
  return noise;
}

// What the move adds to the cost, or saves of it, in points of the time.
double Planner::price(const Precisions& now, const Move& move) const {
  const std::map<size_t, Precision> changes = changes_of(move);
  return std::abs(costs_.added_cost(now, changes)) +
         (costs_.knows_wide_layers() ? 0 : 100 * wide_mac_price * std::abs(costs_.lost_mac_share(now, changes))) +
         100 * change_price * static_cast<double>(move.size()) / static_cast<double>(now.size());
}

double Planner::lost_mac_share(const Move& move) const { return costs_.lost_mac_share(precisions_, changes_of(move)); }

double Planner::gain_db(const std::vector<Move>& moves) const {
  NoiseSum sum(state_.noise, total_);
  for (const Move& move : moves) sum.make(move);
  return gain_towards(goal_, state_.accuracy.noise, predict(sum.total()));
}

std::vector<Move> Planner::choose_step(std::vector<Move>& moves, double wanted_db) const {
  Precisions precisions = precisions_;
  NoiseSum sum(state_.noise, total_);
  std::vector<Move> step;
  std::multimap<size_t, size_t> moves_of_site;
  for (size_t i = 0; i < moves.size(); ++i) {
    for (const Proposal& proposal : moves[i]) moves_of_site.emplace(proposal.site, i);
  }
  BestFirst candidates(moves.size());
  while (gain_towards(goal_, state_.accuracy.noise, predict(sum.total())) < wanted_db) {
    const double noise_now = excess(predict(sum.total()), goal_);
    const std::optional<size_t> best = candidates.find([&](size_t i) {
      const double removed = moves[i].empty() ? 0 : noise_now - excess(predict(sum.after(moves[i])), goal_);
      return removed > 0 ? removed / price(precisions, moves[i]) : 0;
    });
    if (!best) break;
    sum.make(step.emplace_back(std::exchange(moves[*best], {})));
    for (const Proposal& proposal : step.back()) {
      precisions[proposal.site] = proposal.edit.precision;
      // The other moves that hold this site have become cheaper.
      const auto [first, last] = moves_of_site.equal_range(proposal.site);
      for (auto entry = first; entry != last; ++entry) candidates.may_have_risen(entry->second);
      moves_of_site.erase(first, last);
    }
  }
  std::erase_if(moves, [](const Move& move) { return move.empty(); });
  return step;
}

std::vector<size_t> Planner::surplus(size_t most) const {
  Edits raised = state_.raised;
  Precisions precisions = precisions_;
  NoiseSum sum(state_.noise, total_);
  std::vector<Move> lowering(model_.sites.size());
  for (const auto& [index, edit] : raised) {
    std::vector<size_t> sites =
        model_.sites[index].activation ? model_.sites[index].activation->joined : std::vector<size_t>();
    sites.push_back(index);
    for (const size_t site : sites) {
      if (raised.contains(site))
        lowering[index].push_back({site, {.precision = model_.sites[site].precision()}, state_.unraised_noise[site]});
    }
  }
  const Goal all_outputs{.factors = goal_.factors};
  BestFirst candidates(lowering.size());
  std::vector<size_t> dropped;
  while (dropped.size() < most) {
    const double noise_now = excess(predict(sum.total()), all_outputs);
    const std::optional<size_t> best = candidates.find([&](size_t i) -> double {
      if (!raised.contains(i)) return 0;
      const Noise noise = predict(sum.after(lowering[i]));
      const auto is_needed = [&](const Proposal& lower) {
        return is_needed_by_weights(model_, raised, lower.site, lower.edit.precision);
      };
      if (goal_.shortfall_db(noise) > 0 || std::ranges::any_of(lowering[i], is_needed)) return 0;
      return price(precisions, lowering[i]) / (std::max(excess(noise, all_outputs) - noise_now, 0.0) + no_noise);
    });
    if (!best) break;
    sum.make(lowering[*best]);
    for (const Proposal& lower : lowering[*best]) {
      if (raised.erase(lower.site) > 0) dropped.push_back(lower.site);
      precisions[lower.site] = lower.edit.precision;
    }
    for (const size_t product : model_.sites[*best].products) {
      if (const std::optional<size_t> input = model_.products[product].input; input && input != best)
        candidates.may_have_risen(*input);
    }
  }
  return dropped;
}

// Hardware multiplies wide weights only with wide inputs, and a float input makes the whole product float.
std::vector<Move> raising_moves(const SearchState& state, const RepairRules& rules,
                                const std::map<size_t, ValueRange>& seen) {
  const EditableModel& model = *state.model;
  const std::vector<std::vector<Precision>> wider = wider_precisions(model, rules);
  const std::function<void(Move&, std::optional<size_t>, Precision)> raise = [&](Move& move, std::optional<size_t> site,
                                                                                 Precision precision) {
    if (!site || std::ranges::count(wider[*site], precision) == 0 ||
        std::ranges::count(move, *site, &Proposal::site) > 0)
      return;
    const Precision now = precision_at(model, state.raised, *site);
    if (now >= precision) return;
    Noise noise = state.noise[*site];
    for (double& part : noise) part *= noise_left(now, precision);
    move.push_back(
        {*site, raised(model, *site, precision, seen.contains(*site) ? seen.at(*site) : ValueRange{}, rules), noise});
    if (!model.sites[*site].activation) return;
    for (const size_t other : model.sites[*site].activation->joined) raise(move, other, precision);
  };
  const double mean_noise = excess(sum_of(state.noise)) / static_cast<double>(state.noise.size());
  std::vector<Move> moves;
  for (size_t site = 0; site < model.sites.size(); ++site) {
    const auto next = std::ranges::upper_bound(wider[site], precision_at(model, state.raised, site));
    if (next == wider[site].end()) continue;
    // What 16 bits leave is cheap to remove, but seldom worth a word.
    if (state.raised.contains(site) && *next == Precision::float32 && excess(state.noise[site]) < mean_noise) continue;
    Move& move = moves.emplace_back();
    raise(move, site, *next);
    for (const size_t index : model.sites[site].products) {
      const Product& product = model.products[index];
      if (product.weights == site && model.sites[site].weight) raise(move, product.input, *next);
      if (product.input == site && *next == Precision::float32) raise(move, product.weights, *next);
    }
  }
  return moves;
}

}  // namespace layerscope
