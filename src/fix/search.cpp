#include "fix/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>

#include "base/parallel.h"
#include "base/text.h"

namespace layerscope {
namespace {

// A step aims at a part of what is missing. Below the least, the gain drowns in the chance of rounding.
constexpr double least_step_db = 0.5;
constexpr double most_step_db = 3;
constexpr double step_share_of_gap = 0.5;
constexpr double least_gain_db = 0.05;
// A repair that a finding suggests is made before the sites are ranked, so it has to be a clear one.
constexpr double least_finding_gain_db = 1;
constexpr size_t most_findings_followed = 8;
// Free repairs are sought for the sites with at least this share of an output's noise.
constexpr double least_noise_share = 0.015;
// Every change is also a conversion and a line to review. This is its price, as a share of the average site's cost.
constexpr double change_price = 0.5;
// Eight more bits, less the one kept as headroom, at 6 dB each.
constexpr double sixteen_bit_noise_factor = 1.0 / (1 << 14);
// A wider precision is passed over for the next if all of its moves together gain less than this.
constexpr double least_precision_gain_db = 1;
constexpr int most_failed_trims = 3;

double gap_db(const Goal& goal, const Noise& noise) {
  return goal.min_sqnr_db ? gain_towards(goal, noise, Noise(noise.size())) : most_step_db;
}

}  // namespace

RepairPoint repair_point(std::string label, const Accuracy& accuracy, const CostModel& costs, const Edits& edits) {
  return {std::move(label),   costs.cost(edits),           accuracy.sqnr_db(),
          accuracy.agreement, accuracy.worst_noise() == 0, costs.int8_mac_share(edits)};
}

Search::Search(const EditableModel& model, const Judge& judge, const CostModel& costs, SearchOptions options,
               Progress& progress)
    : model_(model), judge_(judge), costs_(costs), options_(std::move(options)), progress_(progress) {
  state_.accuracy = judge.measure(model.graph);
  curve_.push_back(repair_point("start", state_.accuracy, costs_, {}));
}

bool Search::budget_spent() const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  const Budget& budget = options_.budget;
  return (budget.evaluations && evaluations_ >= *budget.evaluations) ||
         (budget.seconds && elapsed.count() >= *budget.seconds);
}

Figure Search::gain_db(size_t site) const {
  return state_.gains.contains(site) ? Figure(state_.gains.at(site)) : std::nullopt;
}

double Search::price_of_change() const {
  return change_price * costs_.cost({}) / static_cast<double>(model_.sites.size());
}

Accuracy Search::evaluate(const Edits& edits) {
  ++evaluations_;
  return judge_.measure(apply_edits(model_, edits));
}

void Search::record(const std::string& label) {
  const RepairPoint& point = curve_.emplace_back(repair_point(label, state_.accuracy, costs_, state_.edits));
  const std::string limit = options_.budget.evaluations ? fmt::format(" of {}", *options_.budget.evaluations) : "";
  const std::string figure = point.sqnr_db     ? fmt::format("{:.1f} dB", *point.sqnr_db)
                             : point.identical ? "identical"
                                               : "not finite";
  progress_.message(fmt::format("Evaluation {}{}: {}, {} at {:.0f}% of the time", evaluations_, limit, printable(label),
                                figure, point.cost));
}

const Sensitivity& Search::sensitivity() {
  return sensitivity_ ? *sensitivity_ : sensitivity_.emplace(model_, judge_, state_.accuracy);
}

bool Search::rank_sites() {
  if (!unedited_noise_.empty()) return true;
  // The samples that a repaired fault hurt most are not those that matter now.
  if (!state_.edits.empty()) sensitivity_.reset();
  const Sensitivity& probe = sensitivity();
  std::vector<Noise> noise(model_.sites.size());
  std::mutex reporting;
  progress_.start("Ranking layers", noise.size());
  parallel_for(noise.size(), [&](size_t site) {
    if (!budget_spent()) noise[site] = probe.noise_of(site, {});
    const std::scoped_lock lock(reporting);
    progress_.advance(1);
  });
  progress_.finish();
  if (noise.empty() || budget_spent()) return false;
  for (const auto& [site, edit] : state_.edits) {
    state_.free_repairs.at(site).noise = state_.noise[site] = probe.noise_of(site, state_.edits);
  }
  unedited_noise_ = std::move(noise);
  return true;
}

Noise Search::site_noise(const State& state, size_t site) const {
  return state.noise.contains(site) ? state.noise.at(site) : unedited_noise_.at(site);
}

Noise Search::total_noise(const State& state) const {
  Noise total(state.accuracy.noise.size());
  for (size_t site = 0; site < model_.sites.size(); ++site) {
    std::ranges::transform(total, site_noise(state, site), total.begin(), std::plus());
  }
  return total;
}

Noise Search::total_after(Noise total, const State& state, const Move& move) const {
  for (const Proposal& proposal : move) {
    const Noise before = site_noise(state, proposal.site);
    for (size_t i = 0; i < total.size(); ++i) total[i] = std::max(total[i] - before[i], 0.0) + proposal.noise[i];
  }
  return total;
}

// The sites' noise was measured on a few samples, so it gives only the factor by which the measured noise changes.
Noise Search::predict(const Noise& new_total) const {
  Noise noise = state_.accuracy.noise;
  for (size_t i = 0; i < noise.size(); ++i) noise[i] *= (new_total[i] + no_noise) / (measured_total_[i] + no_noise);
  return noise;
}

// Takes the moves with the most gain for their cost out of `moves`, until they should make a step.
std::vector<Search::Move> Search::choose_step(std::vector<Move>& moves, const Goal& goal) const {
  const double wanted_db =
      std::clamp(step_share_of_gap * gap_db(goal, state_.accuracy.noise), least_step_db, most_step_db);
  const double unit_price = price_of_change();
  State planned = state_;
  Noise total = measured_total_;
  std::vector<Move> step;
  while (gain_towards(goal, state_.accuracy.noise, predict(total)) < wanted_db) {
    const double noise_now = excess(predict(total), goal);
    const double cost_now = costs_.cost(planned.edits);
    auto best = moves.end();
    double best_value = 0;
    for (auto move = moves.begin(); move != moves.end(); ++move) {
      const double removed = noise_now - excess(predict(total_after(total, planned, *move)), goal);
      if (removed <= 0) continue;
      Edits edits = planned.edits;
      for (const Proposal& proposal : *move) edits[proposal.site].precision = proposal.edit.precision;
      const double price = unit_price * static_cast<double>(move->size());
      const double value = removed / (std::max(costs_.cost(edits) - cost_now, 0.0) + price);
      if (value > best_value) std::tie(best, best_value) = std::pair(move, value);
    }
    if (best == moves.end()) break;
    total = total_after(total, planned, *best);
    for (const Proposal& proposal : *best) {
      planned.edits[proposal.site] = {.precision = proposal.edit.precision};
      planned.noise[proposal.site] = proposal.noise;
    }
    step.push_back(std::move(*best));
    moves.erase(best);
  }
  return step;
}

bool Search::take_step(const std::vector<Move>& step, const Goal& goal, double least_db) {
  State next = state_;
  std::map<size_t, double> shares;
  for (const Move& move : step) {
    for (const Proposal& proposal : move) {
      next.edits[proposal.site] = proposal.edit;
      next.noise[proposal.site] = proposal.noise;
      shares[proposal.site] = no_noise;
    }
  }
  next.accuracy = evaluate(next.edits);
  if (gain_towards(goal, state_.accuracy.noise, next.accuracy.noise) < least_db && !goal.is_met_by(next.accuracy))
    return false;

  double all_shares = 0;
  for (auto& [site, share] : shares) {
    if (!unedited_noise_.empty()) {
      if (next.edits.at(site).kind == change_kind::sixteen_bits)
        next.noise[site] = noise_when_widened(site, next.edits);
      share += std::max(excess(site_noise(state_, site)) - excess(next.noise[site]), 0.0);
    }
    all_shares += share;
  }
  const double gain = gain_towards({}, state_.accuracy.noise, next.accuracy.noise);
  for (const auto& [site, share] : shares) next.gains[site] += gain * share / all_shares;
  for (const auto& [site, share] : shares) {
    if (next.edits.at(site).precision == precision_of(model_.sites[site].encoding))
      next.free_repairs[site] = {next.edits.at(site), next.noise[site], next.gains.at(site)};
  }
  const Proposal& first = step.front().front();
  adopt(std::move(next));
  record(fmt::format("{} for {}", replace_all(first.edit.kind, "_", " "),
                     shares.size() == 1 ? model_.sites[first.site].tensor : count_of(shares.size(), "tensor")));
  return true;
}

// A finer step leaves the error's pattern much as it was, so the noise shrinks as the site's own error does.
Noise Search::noise_when_widened(size_t site, const Edits& edits) {
  const double factor = sensitivity().own_error(site, edits) / (sensitivity().own_error(site, state_.edits) + no_noise);
  Noise noise = site_noise(state_, site);
  for (double& part : noise) part *= std::min(factor, 1.0);
  return noise;
}

void Search::adopt(State state) {
  state_ = std::move(state);
  if (!unedited_noise_.empty()) measured_total_ = total_noise(state_);
}

void Search::follow_findings(const Goal& goal) {
  const std::vector<Finding>& findings = options_.proposals.findings;
  for (size_t i = 0; i < std::min(findings.size(), most_findings_followed); ++i) {
    if (goal.is_met_by(state_.accuracy) || budget_spent()) return;
    std::vector<size_t> sites;
    for (size_t site = 0; site < model_.sites.size(); ++site) {
      if (concerns(findings[i], model_.sites[site]) && !state_.edits.contains(site)) sites.push_back(site);
    }
    if (sites.empty()) continue;
    // Of a layer's weights and its result, the one whose repair removes the most noise.
    std::optional<Proposal> best;
    double most_removed = 0;
    for (const Proposal& proposal : propose_free_repairs(model_, sensitivity(), sites, options_.proposals)) {
      const double before = excess(sensitivity().noise_of(proposal.site, {}));
      const double after = excess(proposal.noise);
      if (after < before / 2 && before - after > most_removed)
        std::tie(best, most_removed) = std::pair(proposal, before - after);
    }
    if (!best || !take_step({{*best}}, goal, least_finding_gain_db)) return;
  }
}

void Search::repair_freely(const Goal& goal) {
  std::vector<size_t> sites;
  for (size_t site = 0; site < model_.sites.size(); ++site) {
    bool matters = false;
    for (size_t i = 0; i < measured_total_.size(); ++i)
      matters |= unedited_noise_[site][i] > least_noise_share * measured_total_[i];
    if (matters && !state_.edits.contains(site) && considered_.insert(site).second) sites.push_back(site);
  }
  if (sites.empty()) return;
  std::vector<Move> moves;
  for (const Proposal& proposal : propose_free_repairs(model_, sensitivity(), sites, options_.proposals))
    moves.push_back({proposal});
  const double noise_before = excess(state_.accuracy.noise);
  while (!goal.is_met_by(state_.accuracy) && !budget_spent()) {
    const Goal steering = steering_goal(goal, state_.accuracy);
    std::vector<Move> worthwhile;
    for (const Move& move : moves) {
      if (joint_gain_db({move}, steering) >= least_gain_db) worthwhile.push_back(move);
    }
    const std::vector<Move> step = choose_step(worthwhile, steering);
    if (step.empty()) break;
    for (const Move& made : step) std::erase_if(moves, [&](const Move& move) { return move[0].site == made[0].site; });
    take_step(step, steering, least_gain_db);
  }
  // With the largest errors gone, other sites have come to matter.
  const bool halved = excess(state_.accuracy.noise) < noise_before / 2;
  if (halved && !goal.is_met_by(state_.accuracy) && !budget_spent()) repair_freely(goal);
}

// Hardware multiplies wide weights only with wide inputs, and a float input makes the whole product float.
std::vector<Search::Move> Search::raising_moves(Precision precision) const {
  const auto raise = [&](Move& move, std::optional<size_t> site) {
    if (!site || precision_at(model_, state_.edits, *site) >= precision) return;
    if (std::ranges::count(move, *site, &Proposal::site) > 0) return;
    Noise noise = site_noise(state_, *site);
    for (double& part : noise) part *= precision == Precision::float32 ? 0 : sixteen_bit_noise_factor;
    const ValueRange seen = ranges_.contains(*site) ? ranges_.at(*site).range() : ValueRange{};
    move.push_back({*site, raised(model_, state_.edits, *site, precision, seen), noise});
  };
  std::vector<Move> moves;
  for (size_t site = 0; site < model_.sites.size(); ++site) {
    Move move;
    raise(move, site);
    if (move.empty()) continue;
    for (const Product& product : model_.products) {
      if (product.weights.site == site && model_.sites[site].weight) raise(move, product.input.site);
      if (product.input.site == site && precision == Precision::float32) raise(move, product.weights.site);
    }
    moves.push_back(std::move(move));
  }
  return moves;
}

double Search::joint_gain_db(const std::vector<Move>& moves, const Goal& goal) const {
  Noise total = measured_total_;
  for (const Move& move : moves) total = total_after(total, state_, {move.front()});
  return gain_towards(goal, state_.accuracy.noise, predict(total));
}

// The float model meets any goal, and is no fix.
bool Search::leaves_only_float(const std::vector<Move>& step) const {
  Edits edits = state_.edits;
  for (const Move& move : step) {
    for (const Proposal& proposal : move) edits[proposal.site] = proposal.edit;
  }
  const auto is_float = [](const auto& entry) { return entry.second.precision == Precision::float32; };
  return edits.size() == model_.sites.size() && std::ranges::all_of(edits, is_float);
}

bool Search::raise_once(const Goal& goal) {
  for (const Precision precision : options_.wider_precisions) {
    std::vector<Move> moves = raising_moves(precision);
    const double enough_db = precision == options_.wider_precisions.back() ? least_gain_db : least_precision_gain_db;
    if (joint_gain_db(moves, goal) < std::min(enough_db, gap_db(goal, state_.accuracy.noise) / 2)) continue;
    const std::vector<Move> step = choose_step(moves, goal);
    if (!step.empty())
      return !leaves_only_float(step) && take_step(step, goal, -std::numeric_limits<double>::infinity());
  }
  return false;
}

void Search::reach(const Goal& goal) {
  if (goal.is_met_by(state_.accuracy) || budget_spent() || !rank_sites()) return;
  measured_total_ = total_noise(state_);
  repair_freely(goal);
  if (goal.is_met_by(state_.accuracy) || options_.wider_precisions.empty() || budget_spent()) return;
  if (ranges_.empty()) {
    std::vector<size_t> sites(model_.sites.size());
    std::iota(sites.begin(), sites.end(), 0);
    ranges_ = sensitivity().distributions(sites, false);
  }
  State best = state_;
  while (!budget_spent() && raise_once(steering_goal(goal, state_.accuracy))) {
    if (goal.is_met_by(state_.accuracy)) return;
    if (gain_towards(steering_goal(goal, best.accuracy), best.accuracy.noise, state_.accuracy.noise) >=
        least_step_db / 2)
      best = state_;
  }
  go_back(std::move(best));
}

void Search::go_back(State state) {
  if (state.edits.size() == state_.edits.size() && state.accuracy.noise == state_.accuracy.noise) return;
  adopt(std::move(state));
  record("back to the best so far");
}

// Empty if the site's edit is needed by another: wide weights need their wide input.
std::optional<Search::State> Search::without(size_t site) const {
  State state = state_;
  state.edits.erase(site);
  state.noise.erase(site);
  state.gains.erase(site);
  if (const auto repair = state.free_repairs.extract(site);
      repair && repair.mapped().edit.precision != state_.edits.at(site).precision) {
    state.edits[site] = repair.mapped().edit;
    state.noise[site] = repair.mapped().noise;
    state.gains[site] = repair.mapped().gain_db;
  }
  for (const Product& product : model_.products) {
    if (product.input.site != site || !product.weights.site || !model_.sites[*product.weights.site].weight) continue;
    const Precision weights = precision_at(state.edits, product.weights);
    if (weights > product.weights.precision && weights > precision_at(state.edits, product.input)) return std::nullopt;
  }
  return state;
}

void Search::trim(const Goal& goal) {
  if (unedited_noise_.empty() || !goal.is_met_by(state_.accuracy)) return;
  std::set<size_t> needed;
  while (std::ssize(needed) < most_failed_trims && !budget_spent()) {
    std::optional<State> best;
    size_t best_site = 0;
    double best_value = 0;
    for (const auto& [site, edit] : state_.edits) {
      std::optional<State> state = needed.contains(site) ? std::nullopt : without(site);
      if (!state) continue;
      const Noise noise = predict(total_after(measured_total_, state_, {{site, {}, site_noise(*state, site)}}));
      const double slack_db = goal.min_sqnr_db ? least_step_db / 2 : most_step_db;
      const double limit = goal.min_sqnr_db ? goal.allowed_noise() : state_.accuracy.worst_noise();
      if (noise_db(std::ranges::max(noise)) > noise_db(limit) + slack_db) continue;
      const double saved = costs_.cost(state_.edits) - costs_.cost(state->edits) + price_of_change();
      const double value = saved / (std::max(excess(noise) - excess(state_.accuracy.noise), 0.0) + no_noise);
      if (value > best_value) std::tie(best, best_site, best_value) = std::tuple(std::move(state), site, value);
    }
    if (!best) return;
    best->accuracy = evaluate(best->edits);
    if (!goal.is_met_by(best->accuracy)) {
      needed.insert(best_site);
      continue;
    }
    adopt(std::move(*best));
    record("without the change to " + model_.sites[best_site].tensor);
  }
}

}  // namespace layerscope
