#include "fix/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <mutex>

#include "base/parallel.h"
#include "base/text.h"
#include "fix/planner.h"

namespace layerscope {
namespace {

// A step aims at what is missing. Below the least, the gain drowns in the chance of rounding.
constexpr double least_step_db = 0.5;
constexpr double most_step_db = 3;
constexpr double least_gain_db = 0.05;
// A repair that a finding suggests is made before the sites are ranked, so it has to be a clear one.
constexpr double least_finding_gain_db = 1;
constexpr size_t most_findings_followed = 8;
// Free repairs are sought for the sites with at least this share of an output's noise.
constexpr double least_noise_share = 0.015;
constexpr size_t longest_name_in_label = 40;

// A goal that is all but met is aimed past, so that the step is worth a run.
Goal beyond(Goal goal, const Noise& noise) {
  if (goal.min_sqnr_db) *goal.min_sqnr_db += std::max(least_step_db - goal.shortfall_db(noise), 0.0);
  return goal;
}

}  // namespace

RepairPoint repair_point(std::string label, const Accuracy& accuracy, const CostModel& costs, const Edits& edits) {
  return {std::move(label),           costs.cost(edits),           accuracy.sqnr_db(), accuracy.agreement,
          accuracy.output_noise == 0, costs.int8_mac_share(edits), accuracy.drop()};
}

Search::Search(const EditableModel& model, const Judge& judge, Accuracy start, const CostModel& costs,
               SearchOptions options, Progress& progress)
    : model_(model),
      judge_(judge),
      costs_(costs),
      options_(std::move(options)),
      progress_(progress),
      state_{.accuracy = std::move(start)},
      curve_{repair_point("start", state_.accuracy, costs_, {})} {}

bool Search::budget_spent() const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  const Budget& budget = options_.budget;
  return (budget.evaluations && evaluations_ >= *budget.evaluations) ||
         (budget.seconds && elapsed.count() >= *budget.seconds);
}

Figure Search::gain_db(size_t site) const {
  return state_.gains.contains(site) ? Figure(state_.gains.at(site)) : std::nullopt;
}

Accuracy Search::evaluate(const Edits& edits) {
  ++evaluations_;
  session_.reset();
  return judge_.measure(session_.emplace(judge_.session_for(apply_edits(model_, edits))));
}

Accuracy Search::measure_with(const Judge& judge) {
  return judge.measure(session_ ? *session_ : session_.emplace(judge.session_for(apply_edits(model_, state_.edits))));
}

std::string Search::name_of(const std::vector<size_t>& sites) const {
  const std::string& first = model_.sites[sites.front()].tensor;
  return sites.size() == 1 && first.size() <= longest_name_in_label ? first : count_of(sites.size(), "tensor");
}

void Search::record(const std::string& label) {
  const RepairPoint& point = curve_.emplace_back(repair_point(label, state_.accuracy, costs_, state_.edits));
  const std::string limit = options_.budget.evaluations ? fmt::format(" of {}", *options_.budget.evaluations) : "";
  const TaskResult* task = worst_task(state_.accuracy.tasks);
  const std::string figure = task != nullptr   ? task->metric + " drop of " + drop_text(*task, *task->drop)
                             : point.sqnr_db   ? fmt::format("{:.1f} dB", *point.sqnr_db)
                             : point.identical ? "identical"
                                               : "not finite";
  progress_.message(fmt::format("Evaluation {}{}: {}, {} at {:.0f}% of the time", evaluations_, limit, printable(label),
                                figure, point.cost));
}

Sensitivity& Search::sensitivity() {
  return sensitivity_ ? *sensitivity_ : sensitivity_.emplace(model_, judge_, state_.accuracy);
}

bool Search::rank_sites() {
  if (!unedited_noise_.empty()) return true;
  // The samples that a repaired fault hurt most are not those that matter now.
  if (sensitivity_ && !state_.edits.empty()) sensitivity_->keep_samples(state_.accuracy);
  std::mutex reporting;
  progress_.start("Ranking layers", model_.sites.size());
  state_.noise = unedited_noise_ = sensitivity().noise_of_all(state_.edits, [&] {
    const std::scoped_lock lock(reporting);
    progress_.advance(1);
    return !budget_spent();
  });
  progress_.finish();
  if (state_.noise.empty()) return false;
  for (const auto& [site, edit] : state_.edits) {
    state_.free_repairs.at(site).noise = state_.noise[site];
    unedited_noise_[site] = sensitivity().noise_of(site, {});
  }
  return true;
}

// The edits of a step share its measured gain by the noise that each removes.
void Search::share_gain(const std::vector<Move>& step, SearchState& next) {
  std::map<size_t, Noise> noise;
  std::vector<size_t> widened;
  for (const Move& move : step) {
    for (const Proposal& proposal : move) {
      noise[proposal.site] = proposal.noise;
      if (proposal.edit.kind == change_kind::sixteen_bits) widened.push_back(proposal.site);
    }
  }
  // Sixteen bits may gain far less than planned, as before a square root or a logarithm.
  const Sensitivity& probe = sensitivity();
  parallel_for(widened.size(), [&](size_t i) { noise.at(widened[i]) = probe.noise_of(widened[i], next.edits); });
  std::map<size_t, double> shares;
  double all_shares = 0;
  for (const auto& [site, now] : noise) {
    const double removed = next.noise.empty() ? 0 : excess(std::exchange(next.noise[site], now)) - excess(now);
    all_shares += shares[site] = std::max(removed, no_noise);
  }
  const double gain = gain_towards({}, state_.accuracy.noise, next.accuracy.noise);
  for (const auto& [site, share] : shares) {
    next.gains[site] += gain * share / all_shares;
    if (next.edits.at(site).precision == precision_of(model_.sites[site].encoding))
      next.free_repairs[site] = {next.edits.at(site), noise.at(site), next.gains.at(site)};
  }
}

bool Search::take_step(const std::vector<Move>& step, const Goal& goal, double least_db) {
  SearchState next = state_;
  std::set<size_t> sites;
  for (const Move& move : step) {
    for (const Proposal& proposal : move) {
      next.edits[proposal.site] = proposal.edit;
      sites.insert(proposal.site);
    }
  }
  next.accuracy = evaluate(next.edits);
  if (gain_towards(goal, state_.accuracy.noise, next.accuracy.noise) < least_db) {
    session_.reset();
    return false;
  }
  share_gain(step, next);
  state_ = std::move(next);
  record(fmt::format("{} for {}", replace_all(step.front().front().edit.kind, "_", " "),
                     name_of({sites.begin(), sites.end()})));
  return true;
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
    if (!best || !take_step({{*best}}, {}, least_finding_gain_db)) return;
  }
}

// Each time the noise has halved, other sites have come to matter.
void Search::propose_where_it_matters() {
  const double noise_now = excess(state_.accuracy.noise);
  if (noise_when_considered_ && noise_now > *noise_when_considered_ / 2) return;
  noise_when_considered_ = noise_now;
  const Noise total = sum_of(state_.noise);
  std::vector<size_t> sites;
  for (size_t site = 0; site < model_.sites.size(); ++site) {
    bool matters = false;
    for (size_t i = 0; i < total.size(); ++i) matters |= unedited_noise_[site][i] > least_noise_share * total[i];
    if (matters && !state_.edits.contains(site) && considered_.insert(site).second) sites.push_back(site);
  }
  if (sites.empty()) return;
  for (const Proposal& proposal : propose_free_repairs(model_, sensitivity(), sites, options_.proposals))
    free_moves_.push_back({proposal});
}

bool Search::repair_freely(const Goal& goal) {
  propose_where_it_matters();
  const Planner planner(model_, costs_, state_, goal);
  std::vector<Move> worthwhile;
  for (const Move& move : free_moves_) {
    if (planner.gain_db({move}) >= least_gain_db) worthwhile.push_back(move);
  }
  const std::vector<Move> step = planner.choose_step(worthwhile, most_step_db);
  for (const Move& made : step)
    std::erase_if(free_moves_, [&](const Move& move) { return move[0].site == made[0].site; });
  if (!step.empty()) take_step(step, goal, least_gain_db);
  return !step.empty();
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

bool Search::raise(const Goal& goal) {
  if (!ranges_) ranges_ = sensitivity().ranges();
  const Planner planner(model_, costs_, state_, goal);
  std::vector<Move> moves = raising_moves(model_, state_, options_.wider_precisions, *ranges_);
  if (planner.gain_db(moves) < least_gain_db) return false;
  const std::vector<Move> step = planner.choose_step(moves, most_step_db);
  return !step.empty() && !leaves_only_float(step) && take_step(step, goal, -std::numeric_limits<double>::infinity());
}

bool Search::step(const Goal& goal) {
  if (budget_spent() || !rank_sites()) return false;
  const Goal aim = beyond(steering_goal(goal, state_.accuracy), state_.accuracy.noise);
  return (!ranges_ && repair_freely(aim)) || raise(aim);
}

bool Search::trim(const Goal& goal, size_t most) {
  if (unedited_noise_.empty() || budget_spent()) return false;
  std::optional<SearchState> trimmed = Planner(model_, costs_, state_, goal).without_surplus(unedited_noise_, most);
  if (!trimmed) return false;
  trimmed->accuracy = evaluate(trimmed->edits);
  const std::vector<size_t> dropped = changed_sites(state_.edits, trimmed->edits);
  state_ = std::move(*trimmed);
  record("no change to " + name_of(dropped));
  return true;
}

void Search::go_back(SearchState state) {
  if (changed_sites(state_.edits, state.edits).empty()) return;
  state_ = std::move(state);
  session_.reset();
  record("back to the best so far");
}

}  // namespace layerscope
