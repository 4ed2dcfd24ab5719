#include "diagnose/rank/ranking.h"

#include "base/parallel.h"
#include "diagnose/hypotheses/application.h"
#include "diagnose/hypotheses/hypotheses.h"
#include "diagnose/rank/advising.h"
#include "diagnose/rank/books.h"
#include "diagnose/rank/by_metric.h"
#include "diagnose/rank/joining.h"
#include "diagnose/rank/suspects.h"
#include "diagnose/words/spread.h"
#include "tasks/scorer.h"
#include "tensor/memory.h"

namespace layerscope::diagnosis {
namespace {

// NaN that begins after other NaN is part of the same fault, however the kernels happen to pass it on.
void add_outright_faults(const Subject& subject, const Survey& survey, Ranking& ranking) {
  for (const Finding& finding : check_output_names(subject))
    ranking.findings.push_back({finding, threshold::total_loss});
  NameSet spoiled;
  for (size_t i = 0; i < survey.sites.size() && ranking.findings.size() < threshold::most_explained; ++i) {
    const std::optional<Finding>& finding = survey.sites[i].finding;
    if (!finding || spoiled.contains(*finding->tensor)) continue;
    ranking.findings.push_back({*finding, threshold::total_loss});
    if (finding->cause == cause::overflow) spoiled.merge(subject.regions().downstream({*finding->tensor}));
  }
}

// Whether the first has 3 times the own error of those that follow it closely.
bool is_noisiest_by_far(std::span<const Suspect> suspects) {
  const auto rivals = suspects.subspan(1, std::min<size_t>(suspects.size() - 1, threshold::most_explained));
  return std::ranges::all_of(rivals, [&](const Suspect& rival) {
    return suspects[0].survey->sums.share() > threshold::dominant * rival.survey->sums.share();
  });
}

// For each suspect, whether it stands out: it makes a quarter or more of the error that it and all lesser ones make, or
// it leads them in impact and by far in own error.
// The list ends at the first that does not, as the last few of any list would.
std::vector<bool> standing_out(const std::vector<Suspect>& suspects, double unaccounted) {
  std::vector<double> lesser(suspects.size() + 1, 0);
  for (size_t i = suspects.size(); i-- > 0;) lesser[i] = lesser[i + 1] + suspects[i].estimate;
  std::vector<bool> result(suspects.size(), false);
  for (size_t i = 0; i < std::min(suspects.size(), threshold::most_honest_findings); ++i) {
    const double harm = suspects[i].harm();
    const bool large = threshold::dominant * harm >= lesser[i + 1] + (i == 0 ? unaccounted : 0);
    if (harm < threshold::negligible || !(large || is_noisiest_by_far(std::span(suspects).subspan(i)))) break;
    result[i] = true;
  }
  return result;
}

// The inputs, the most harmful, and those whose own error is so large that only a fault would explain it.
std::vector<std::optional<Explanation>> explain_suspects(const Subject& subject, const Weighing& weighing) {
  std::vector<size_t> chosen;
  for (size_t i = 0; i < weighing.suspects.size(); ++i) {
    const Suspect& suspect = weighing.suspects[i];
    const bool leading = i < threshold::always_explained && suspect.harm() > threshold::worth_explaining;
    const bool has_room = chosen.size() < threshold::most_explained || suspect.site->figures->masked > 0;
    const bool gross = suspect.survey->sums.share() > threshold::gross && has_room;
    if (leading || gross || suspect.spoils_task || suspect.site->node == nullptr) chosen.push_back(i);
  }
  std::vector<std::optional<Explanation>> findings(weighing.suspects.size());
  const auto explain_one = [&](size_t i) {
    failure_of([&] {
      const Specimen specimen(subject, *weighing.suspects[chosen[i]].site, weighing.samples);
      if (!specimen.triples.empty()) findings[chosen[i]] = explain(specimen);
    });
  };
  size_t most_bytes = 0;
  for (const WeightPair& weight : *subject.stage().weights) most_bytes = std::max(most_bytes, weight.working_bytes());
  with_threads(affordable_threads(most_bytes), [&] { parallel_for(chosen.size(), explain_one); });
  return findings;
}

bool most_ranges_are_off(const std::vector<std::optional<Explanation>>& findings) {
  size_t layers = 0;
  size_t off = 0;
  for (const std::optional<Explanation>& explained : findings) {
    const Finding* finding = explained ? &explained->finding : nullptr;
    if (finding == nullptr || finding->cause == cause::input) continue;
    ++layers;
    off += finding->pattern == pattern::wide_range || finding->cause == cause::clipping ? 1 : 0;
  }
  return 2 * off > layers;
}

// Later clipping can hide most of an offset, but not 12 dB of other errors. No conversion intends two encodings.
bool is_undone(const Suspect& suspect, const std::optional<Explanation>& explained, std::optional<double> total) {
  const bool unintended = suspect.site->pair->read_back ||
                          (explained && explained->finding.pattern == pattern::offset && total > threshold::negligible);
  return !unintended && suspect.impact && total &&
         std::min(*suspect.impact, threshold::total_loss) > threshold::two_bits * *total + threshold::negligible;
}

}  // namespace

bool is_fault(const Finding& finding) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{cause::input, cause::overflow, cause::mismatch, cause::runtime},
      [&](const char* name) { return finding.cause == name; });
}

Ranking rank_errors(const Subject& subject, const Survey& survey, const Budget& budget) {
  Weighing weighing = weigh_suspects(subject, survey, budget);
  Ranking ranking{.impact_samples = weighing.samples.size(), .notes = weighing.notes};
  add_outright_faults(subject, survey, ranking);
  const size_t outright = ranking.findings.size();
  Trials trials(subject, survey.replay.get(), weighing.samples);
  if (outright == 0) look_further(weighing, trials);
  std::vector<std::optional<Explanation>> explained = explain_suspects(subject, weighing);

  std::vector<Suspect> suspects;
  std::vector<std::optional<Explanation>> findings;
  double sum = 0;
  for (size_t i = 0; i < explained.size(); ++i) {
    const Suspect& suspect = weighing.suspects[i];
    if (suspect.impact) ranking.impacts[suspect.site->name] = *suspect.impact;
    if (suspect.survey->finding) continue;
    if (!suspect.spoils_task && is_undone(suspect, explained[i], weighing.total)) {
      ranking.undone.push_back(suspect.site->name);
      continue;
    }
    sum += suspect.estimate;
    suspects.push_back(suspect);
    findings.push_back(std::move(explained[i]));
  }

  const double total = outright > 0 ? sum : weighing.total.value_or(sum);
  const double unaccounted = total > threshold::clearly * sum ? total - sum : 0;
  const std::vector<bool> stands_out = standing_out(suspects, unaccounted);
  const bool ranges_are_off = total > threshold::negligible && most_ranges_are_off(findings);
  std::vector<const Suspect*> rest;
  double floor = unaccounted;
  double listed = 0;
  for (size_t i = 0; i < suspects.size(); ++i) {
    const Suspect& suspect = suspects[i];
    Finding* finding = findings[i] ? &findings[i]->finding : nullptr;
    // Inputs that use few levels are no fault while that harms neither the outputs nor the layers after them.
    const bool harmless = finding != nullptr && finding->pattern == pattern::calibration && !ranges_are_off &&
                          suspect.harm() < std::max(threshold::negligible, total / threshold::minor_part);
    // Each layer that a mask erases hides among the others that it erases.
    const bool is_erased = finding != nullptr && finding->pattern == pattern::mask &&
                           std::min(suspect.survey->sums.share(), total) > threshold::gross;
    if (finding == nullptr || harmless || !(stands_out[i] || is_erased || suspect.spoils_task || is_fault(*finding))) {
      rest.push_back(&suspect);
      floor += suspect.estimate;
      continue;
    }
    // Other errors may cancel a part of it, but it cannot cost more than the outputs lost.
    if (suspect.impact) finding->impact_db = share_to_db(std::min(*suspect.impact, total));
    if (suspect.harms_with_others) finding->evidence += " It does most of its harm together with other layers' errors.";
    ranking.findings.push_back({*finding, suspect.harm(), findings[i]->remedies});
    if (findings[i]->edited) ranking.edited[suspect.site->name] = *findings[i]->edited;
    listed += suspect.estimate;
  }
  join_repeats(ranking);
  for (RankedFinding& ranked : std::span(ranking.findings).subspan(outright)) {
    // The figure of a whole output says nothing about a slice of it.
    if (floor > 0 && !ranked.finding.slice)
      ranked.finding.cost_db = 10 * std::log10(1 + std::min(ranked.harm, total) / floor);
  }
  const bool spread = !rest.empty() && threshold::dominant * rest[0]->estimate < floor;
  if (spread && rest.size() > 1 && floor > std::max(threshold::negligible, listed) && total > threshold::negligible) {
    floor = std::min(floor, total);
    ranking.findings.push_back({explain_accumulation(subject, rest, floor, !ranking.findings.empty()), floor});
  }
  defer_to_inputs(subject, ranking);
  weigh_by_metric(weighing, ranking);
  attach_consequences(subject, survey, ranking);
  std::vector<const Site*> sites;
  for (const Suspect& suspect : suspects) sites.push_back(suspect.site);
  try_advice(subject, sites, weighing.samples, total, trials, ranking);
  return ranking;
}

}  // namespace layerscope::diagnosis
