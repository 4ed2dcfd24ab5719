// The search's steps for single sites, and the order of all steps.

#include "fix/search.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "fix/changes.h"
#include "fix/ranking.h"

namespace layerscope {
namespace {

// A step aims this far past the goal. Less would drown in the chance of rounding.
constexpr double margin_db = 0.5;
// A goal this near is aimed at in one step. Towards one further off, predictions are checked more often.
constexpr double near_goal_db = 8;
constexpr double far_step_db = 3;
constexpr double least_gain_db = 0.05;
// A repair that a finding suggests is made before the sites are ranked, so it has to be a clear one.
constexpr double least_finding_gain_db = 1;
constexpr size_t most_findings_followed = 8;
// Of the MACs. A step that widens fewer is not worth avoiding.
constexpr double notable_mac_share = 0.005;
// Free repairs are sought for the sites with at least this share of an output's noise.
constexpr double least_noise_share = 0.03;
// A step that falls this far short of its plan has widened sites that gain little, as before a logarithm.
constexpr double disappointment_db = 2;

std::vector<size_t> sites_of(const std::vector<Move>& step) {
  std::set<size_t> sites;
  for (const Move& move : step) {
    for (const Proposal& proposal : move) sites.insert(proposal.site);
  }
  return {sites.begin(), sites.end()};
}

bool leaves_only_float(const SearchState& state, const std::vector<Move>& step) {
  Precisions precisions = precisions_of(*state.model, state.raised);
  for (const Move& move : step) {
    for (const Proposal& proposal : move)
      precisions[proposal.site] = std::max(precisions[proposal.site], proposal.edit.precision);
  }
  return std::ranges::min(precisions) == Precision::float32;
}

}  // namespace

Sensitivity& Search::sensitivity() {
  if (!sensitivity_) {
    sensitivity_.emplace(state_.model, tools_.judge, state_.accuracy);
    ranges_.reset();
  }
  sensitivity_->follow(state_.model);
  return *sensitivity_;
}

std::optional<std::map<size_t, Noise>> Search::noise_of(const std::vector<size_t>& sites) {
  std::mutex reporting;
  tools_.progress.start("Ranking layers", 0);
  auto noise = rank_sites(sensitivity(), sites, state_.raised, [&] {
    const std::scoped_lock lock(reporting);
    tools_.progress.advance(1);
    return !budget_spent();
  });
  tools_.progress.finish();
  return noise;
}

bool Search::rank() {
  if (!state_.noise.empty()) return true;
  // The samples that a repaired fault hurt most are not those that matter now.
  if (sensitivity_ && !state_.repairs.empty()) sensitivity_->keep_samples(state_.accuracy);
  std::vector<size_t> sites(state_.model->sites.size());
  std::iota(sites.begin(), sites.end(), 0);
  const std::optional<std::map<size_t, Noise>> noise = sites.empty() ? std::nullopt : noise_of(sites);
  if (!noise) return false;
  for (const auto& [site, of_site] : *noise) state_.noise.push_back(of_site);
  state_.unraised_noise = state_.noise;
  sites.clear();
  for (const auto& [site, edit] : state_.raised) sites.push_back(site);
  const std::map<size_t, Noise> unraised = rank_sites(sensitivity(), sites, {}, [] { return true; }).value();
  for (const auto& [site, of_site] : unraised) state_.unraised_noise[site] = of_site;
  free_moves_.clear();
  considered_.clear();
  noise_when_considered_.reset();
  return true;
}

bool Search::settle(const std::vector<Move>& step, const Goal& aim, double least_db) {
  SearchState next = state_;
  Edits edits;
  std::vector<Change> changes;
  std::vector<double> removed;
  for (const Move& move : step) {
    const Proposal& proposal = move.front();
    edits[proposal.site] = proposal.edit;
    changes.push_back(change_of(*state_.model, proposal.site, proposal.edit));
    removed.push_back(excess(proposal.noise_now) - excess(proposal.noise));
    if (!next.noise.empty()) next.noise[proposal.site] = next.unraised_noise[proposal.site] = proposal.noise;
  }
  next.model = std::make_shared<const EditableModel>(settled(*state_.model, edits));
  evaluate(next);
  if (gain_towards(aim, state_.accuracy.noise, next.accuracy.noise) < least_db || !carries_over(next)) return false;
  share_gain(adopt(std::move(next), changes.front().kind, sites_of(step)), removed, changes);
  state_.repairs.insert(state_.repairs.end(), changes.begin(), changes.end());
  return true;
}

void Search::follow_findings(const Goal& aim) {
  const std::vector<Finding>& findings = tools_.rules.findings;
  for (const Finding& finding : std::span(findings).first(std::min(findings.size(), most_findings_followed))) {
    if (finding.cause == cause::runtime) continue;
    // A structural repair suits these.
    if (finding.pattern == pattern::mask || finding.pattern == pattern::slice) return;
    if (aim.is_met_by(state_.accuracy) || budget_spent() || tools_.rules.converter_finds_ranges()) return;
    std::vector<size_t> sites;
    for (size_t site = 0; site < state_.model->sites.size(); ++site) {
      if (concerns(finding, state_.model->sites[site]) && !state_.model->sites[site].made) sites.push_back(site);
    }
    if (sites.empty()) continue;
    // Of a layer's weights and its result, the one whose repair removes the most noise.
    std::optional<Proposal> best;
    double most_removed = 0;
    for (const Proposal& proposal : propose_free_repairs(sensitivity(), sites, tools_.rules)) {
      const double before = excess(proposal.noise_now);
      const double after = excess(proposal.noise);
      if (after < before / 2 && before - after > most_removed)
        std::tie(best, most_removed) = std::pair(proposal, before - after);
    }
    if (!best || !settle({{*best}}, {}, least_finding_gain_db)) return;
  }
}

// Each time the noise has halved, other sites have come to matter.
void Search::propose_where_it_matters() {
  const double noise_now = excess(state_.accuracy.noise);
  if (noise_when_considered_ && noise_now > *noise_when_considered_ / 2) return;
  noise_when_considered_ = noise_now;
  const Noise total = sum_of(state_.noise);
  std::vector<size_t> sites;
  for (size_t site = 0; site < state_.noise.size(); ++site) {
    bool matters = false;
    for (size_t i = 0; i < total.size(); ++i) matters |= state_.noise[site][i] > least_noise_share * total[i];
    if (matters && considered_.insert(site).second) sites.push_back(site);
  }
  if (sites.empty()) return;
  for (const Proposal& proposal : propose_free_repairs(sensitivity(), sites, tools_.rules)) {
    state_.noise[proposal.site] = state_.unraised_noise[proposal.site] = proposal.noise_now;
    free_moves_.push_back({proposal});
  }
}

double Search::wanted_db(const Goal& aim) {
  const double missing = aim.min_sqnr_db ? aim.shortfall_db(state_.accuracy.noise)
                                         : tools_.goal.metric_shortfall_db(on_all_samples()) + margin_db;
  return missing > near_goal_db ? far_step_db : std::max(missing, 2 * margin_db);
}

bool Search::repair_freely(const Goal& aim, double least_db) {
  if (!state_.raised.empty()) return false;
  propose_where_it_matters();
  const double wanted = wanted_db(aim);
  const Planner planner(tools_.costs, state_, aim);
  std::vector<Move> worthwhile;
  std::ranges::copy_if(free_moves_, std::back_inserter(worthwhile),
                       [&](const Move& move) { return planner.gain_db({move}) >= least_db; });
  const std::vector<Move> step = planner.choose_step(worthwhile, wanted);
  for (const Move& made : step)
    std::erase_if(free_moves_, [&](const Move& move) { return move[0].site == made[0].site; });
  if (!step.empty()) settle(step, aim, least_gain_db);
  return !step.empty();
}

// A fault that the diagnosis missed is better mended where it is than covered by changing every layer.
bool Search::mend_missed_fault(const Goal& aim) {
  return !tools_.rules.findings.empty() && rank() && repair_freely(aim, least_finding_gain_db);
}

void Search::widen(const std::vector<Move>& step, double planned_db, const Goal& aim) {
  SearchState next = state_;
  for (const Move& move : step) {
    for (const Proposal& proposal : move) {
      if (proposal.edit.precision > precision_at(*next.model, next.raised, proposal.site))
        std::tie(next.raised[proposal.site], next.noise[proposal.site]) = std::tie(proposal.edit, proposal.noise);
    }
  }
  evaluate(next);
  const bool disappoints = gain_towards(aim, state_.accuracy.noise, next.accuracy.noise) <
                           planned_db - std::min(disappointment_db, planned_db / 2);
  const std::vector<size_t> sites = sites_of(step);
  const Change gained = adopt(std::move(next), step.front().front().edit.kind, sites);
  add_gain(state_.raising, gained);
  if (!disappoints) return;
  for (const auto& [site, noise] : noise_of(sites).value_or(std::map<size_t, Noise>())) state_.noise[site] = noise;
}

bool Search::raise(const Goal& aim) {
  if (!ranges_) ranges_ = sensitivity().ranges();
  const double wanted = wanted_db(aim);
  const Planner planner(tools_.costs, state_, aim);
  std::vector<Move> moves = raising_moves(state_, tools_.rules, *ranges_);
  if (planner.gain_db(moves) < least_gain_db) return retry_repairs(aim);
  std::vector<Move> step = planner.choose_step(moves, wanted);

  // Before products are widened, the repairs that other errors may have hidden get their chance.
  std::vector<Move> cheap;
  double lost = 0;
  for (const Move& move : step) {
    lost += planner.lost_mac_share(move);
    if (planner.lost_mac_share(move) <= 0) cheap.push_back(move);
  }
  if (lost > notable_mac_share) {
    if (retry_repairs(aim)) return true;
    if (would_bring_retries(planner.gain_db(cheap))) step = std::move(cheap);
  }
  // The float model meets any goal, and is no fix.
  while (!step.empty() && leaves_only_float(state_, step)) step.pop_back();
  if (step.empty() || budget_spent()) return false;
  widen(step, planner.gain_db(step), aim);
  return true;
}

bool Search::step(const Goal& goal) {
  Goal aim = steering_goal(goal, state_.accuracy);
  if (aim.min_sqnr_db) *aim.min_sqnr_db += margin_db;
  if (restructure(aim)) return true;
  return !budget_spent() && rank() && (repair_freely(aim, least_gain_db) || raise(aim));
}

size_t Search::trim(const Goal& aim, size_t most) {
  if (state_.raised.empty() || budget_spent() || !rank()) return 0;
  const std::vector<size_t> dropped = Planner(tools_.costs, state_, aim).surplus(most);
  if (dropped.empty()) return 0;
  SearchState next = state_;
  for (const size_t site : dropped) {
    next.raised.erase(site);
    next.noise[site] = next.unraised_noise[site];
  }
  evaluate(next);
  const Change gained = adopt(std::move(next), "no change", dropped);
  add_gain(state_.raising, gained);
  return dropped.size();
}

}  // namespace layerscope
