// When the search tries a structural repair, and when it keeps one.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "fix/changes.h"
#include "fix/search.h"

namespace layerscope {
namespace {

// A structural repair changes much, so it has to be worth reading, and it may cost a little of the time.
constexpr double least_structural_gain_db = 0.4;
constexpr double most_head_cost = 15;
constexpr double cost_per_structural_db = 4;
// It also stays if nearly all samples gain this much, and the few that make most of the error lose no more than chance.
constexpr double least_typical_gain_db = 1;
constexpr double most_bad_luck_db = 5;
// One that gained nothing may have been hidden by other errors. It is tried again once the noise is this much lower.
constexpr double retry_after_db = 2.5;
constexpr int most_attempts = 3;

constexpr auto may_return = [](const auto& attempts) { return attempts.failed_at && attempts.count < most_attempts; };

}  // namespace

bool Search::try_repair(size_t index, const Goal& aim) {
  ++attempts_[index].count;
  attempts_[index].failed_at.reset();
  std::optional<Restructuring> repair =
      structural_repairs[index]({*state_.model, state_.raised, tools_.judge.stream(), tools_.rules});
  if (!repair) return false;
  SearchState next = state_;
  next.model = std::make_shared<const EditableModel>(std::move(repair->model));
  for (const size_t site : repair->sites) {
    if (!next.raised.contains(site)) continue;
    const Precision precision = next.raised.at(site).precision;
    next.raised.erase(site);
    if (next.model->sites[site].precision() < precision)
      next.raised[site] = raised(*next.model, site, precision, {}, tools_.rules);
  }
  const double cost = tools_.costs.cost(*next.model, next.raised) - tools_.costs.cost(*state_.model, state_.raised);
  // Where float is dear, a few more bits do the same for less.
  if (repair->kind == change_kind::float_head && cost > most_head_cost) return false;
  evaluate(next);
  const double measured = gain_towards(aim, state_.accuracy.noise, next.accuracy.noise);
  const double typical = typical_gain_db(state_.accuracy, next.accuracy);
  const bool is_unlucky =
      measured < least_structural_gain_db && measured > -most_bad_luck_db && typical >= least_typical_gain_db;
  const double gain = is_unlucky ? typical : measured;
  const std::string name = replace_all(repair->kind, "_", " ");
  const bool is_enough =
      gain >= least_structural_gain_db || (gain > 0 && aim.min_sqnr_db && aim.shortfall_db(next.accuracy.noise) <= 0);
  if (!is_enough || (cost > cost_per_structural_db * gain && tools_.rules.widest > Precision::int8)) {
    // Raising reaches a head's tensors anyway.
    if (repair->kind != change_kind::float_head) attempts_[index].failed_at = excess(state_.accuracy.noise);
    tell(fmt::format("{} is left out: it gains {} dB and adds {}% to the time", name, fixed(gain, 1), fixed(cost, 0)));
    return false;
  }
  if (!carries_over(next) &&
      !(is_unlucky && typical_gain_db(held_out(), next.held_out.value()) >= least_typical_gain_db)) {
    tell(name + " is left out: it harms the held-out samples");
    return false;
  }
  next.noise = next.unraised_noise = {};
  if (next.model->is_restructured) sensitivity_.reset();
  Change change = change_of(*next.model, repair->kind, repair->sites, repair->description);
  add_gain(change, adopt(std::move(next), repair->kind, repair->sites));
  change.cost = cost;
  if (is_unlucky && change.gain_db < 0) {
    change.description += fmt::format(" The gain is that of a typical sample; on the worst ones, chance took {} dB.",
                                      fixed(-*change.gain_db, 1));
    change.gain_db = typical;
    if (!tools_.goal.has_metric()) change.gain = typical;
  }
  state_.repairs.push_back(std::move(change));
  // Weights that were rounded anew have lost their compensation.
  if (index + 1 < attempts_.size()) attempts_.back().count = 0;
  return true;
}

bool Search::restructure(const Goal& aim) {
  for (size_t index = 0; index < attempts_.size() && !budget_spent(); ++index) {
    if (attempts_[index].count > 0) continue;
    if (structural_repairs[index] == first_broad_repair && mend_missed_fault(aim)) return true;
    if (try_repair(index, aim)) return true;
  }
  return false;
}

bool Search::retry_repairs(const Goal& aim) {
  for (size_t index = 0; index < attempts_.size() && !budget_spent(); ++index) {
    const Attempts& attempts = attempts_[index];
    const bool is_due =
        may_return(attempts) &&
        noise_db(attempts.failed_at.value()) - noise_db(excess(state_.accuracy.noise)) >= retry_after_db;
    if (is_due && try_repair(index, aim)) return true;
  }
  return false;
}

bool Search::would_bring_retries(double gain_db) const {
  return gain_db >= retry_after_db && std::ranges::any_of(attempts_, may_return);
}

}  // namespace layerscope
