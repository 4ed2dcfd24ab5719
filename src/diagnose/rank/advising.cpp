#include "diagnose/rank/advising.h"

#include "diagnose/trials/remedies.h"
#include "diagnose/words/advice.h"
#include "diagnose/words/spread.h"
#include "tasks/scorer.h"

namespace layerscope::diagnosis {
namespace {

void try_remedies(RankedFinding& ranked, Trials& trials, bool is_first) {
  std::vector<std::optional<TriedChange>> outcomes;
  for (const Remedy& remedy : ranked.remedies) outcomes.push_back(trials.attempt(remedy));
  advise(ranked.finding, ranked.remedies, outcomes, is_first);
}

// If it did the harm that was estimated, curing it would show, even while the other errors remain.
bool trials_refute_cost(const RankedFinding& ranked, double total) {
  const Finding& finding = ranked.finding;
  const bool would_show = total > std::pow(10, threshold::main_cause_db / 10) * (total - ranked.harm);
  return would_show && !is_fault(finding) && !finding.tried.empty() && finding.gain < threshold::worthwhile_db;
}

// Which remedy helps most tells whether the spread error is rounding or clipping.
void try_spread_remedies(RankedFinding& ranked, const SpreadRemedies& spread, Trials& trials, bool is_first) {
  if (spread.new_ranges) ranked.remedies.push_back(*spread.new_ranges);
  ranked.remedies.insert(ranked.remedies.end(), spread.others.begin(), spread.others.end());
  try_remedies(ranked, trials, is_first);
  const std::vector<TriedChange>& tried = ranked.finding.tried;
  if (!spread.new_ranges || tried.empty() || tried[0].change != spread.new_ranges->words) return;
  double rival_db = 0;
  for (const TriedChange& other : std::span(tried).subspan(1)) rival_db = std::max(rival_db, other.gain_db);
  // A small gain tells the cause only where the other remedies gain far less.
  const bool is_alone =
      tried.size() > 1 && tried[0].gain_db >= threshold::clearly * std::max(rival_db, threshold::worthwhile_db);
  if (!is_alone && tried[0].gain_db < std::max(threshold::main_cause_db, rival_db)) return;
  std::vector<const Site*> clipping;
  for (const Setting& setting : spread.new_ranges->settings) clipping.push_back(setting.site);
  blame_spread_clipping(ranked.finding, clipping);
}

// Where no layer's advice halves the error and new ranges for all gain more, the layers that clip are one finding.
void join_clipping(const Subject& subject, const std::vector<const Site*>& sites, std::span<const Observation> samples,
                   double total, Trials& trials, Ranking& ranking) {
  const auto clips = [](const RankedFinding& ranked) { return ranked.finding.cause == cause::clipping; };
  double best_db = 0;
  for (const RankedFinding& ranked : ranking.findings) {
    if (!ranked.finding.tensor || is_fault(ranked.finding) || ranked.finding.slice) return;
    best_db = std::max(best_db, ranked.finding.gain.value_or(0));
  }
  if (std::ranges::none_of(ranking.findings, clips) || best_db > 10 * std::log10(threshold::clearly)) return;
  RankedFinding joined{{.stage = subject.info().name, .impact_db = share_to_db(total)}, total};
  try_spread_remedies(joined, {remedies_for_spread(subject, sites, samples).new_ranges}, trials, true);
  if (!clips(joined) || joined.finding.gain < best_db + threshold::worthwhile_db) return;
  std::erase_if(ranking.findings, clips);
  ranking.findings.insert(ranking.findings.begin(), joined);
}

}  // namespace

void try_advice(const Subject& subject, const std::vector<const Site*>& sites, std::span<const Observation> samples,
                double total, Trials& trials, Ranking& ranking) {
  for (RankedFinding& ranked : ranking.findings) {
    const bool is_first = &ranked == ranking.findings.data();
    if (ranked.finding.tensor) {
      try_remedies(ranked, trials, is_first);
      if (trials_refute_cost(ranked, total)) ranked.finding.cost_db.reset();
    } else {
      try_spread_remedies(ranked, remedies_for_spread(subject, sites, samples), trials, is_first);
    }
  }
  join_clipping(subject, sites, samples, total, trials, ranking);
}

}  // namespace layerscope::diagnosis
