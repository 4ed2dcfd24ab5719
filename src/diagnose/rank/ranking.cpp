#include "diagnose/rank/ranking.h"

#include "base/parallel.h"
#include "base/text.h"
#include "diagnose/hypotheses/hypotheses.h"
#include "diagnose/rank/suspects.h"
#include "diagnose/words/words.h"
#include "tasks/scorer.h"

namespace layerscope::diagnosis {
namespace {

// NaN that begins after other NaN is part of the same fault, however the kernels happen to pass it on.
void add_outright_faults(const Subject& subject, const Survey& survey, Ranking& ranking) {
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
std::vector<std::optional<Finding>> explain_suspects(const Subject& subject, const Weighing& weighing) {
  std::vector<size_t> chosen;
  for (size_t i = 0; i < weighing.suspects.size(); ++i) {
    const Suspect& suspect = weighing.suspects[i];
    const bool leading = i < threshold::always_explained && suspect.harm() > threshold::worth_explaining;
    const bool gross = suspect.survey->sums.share() > threshold::gross && chosen.size() < threshold::most_explained;
    if (leading || gross || suspect.site->node == nullptr) chosen.push_back(i);
  }
  std::vector<std::optional<Finding>> findings(weighing.suspects.size());
  parallel_for(chosen.size(), [&](size_t i) {
    failure_of([&] {
      const Specimen specimen(subject, *weighing.suspects[chosen[i]].site, weighing.samples);
      if (!specimen.triples.empty()) findings[chosen[i]] = explain(specimen);
    });
  });
  return findings;
}

bool most_ranges_are_off(const std::vector<std::optional<Finding>>& findings) {
  size_t layers = 0;
  size_t off = 0;
  for (const std::optional<Finding>& finding : findings) {
    if (!finding || finding->cause == cause::input) continue;
    ++layers;
    off += finding->pattern == pattern::wide_range || finding->cause == cause::clipping ? 1 : 0;
  }
  return 2 * off > layers;
}

// Whether to list a difference that the target's outputs do not show. Equalising channels across layers makes those.
bool keep_undone(const Subject& subject, Finding& finding, Ranking& ranking) {
  if (subject.shows_graph() || finding.pattern == pattern::channel_gain) {
    ranking.notes.fact(
        "'{}' differs from the reference, but later layers undo the difference, as after "
        "rescaling across layers. It is not listed as a finding.",
        *finding.tensor);
    return false;
  }
  finding.evidence += " The target's outputs do not show this error, so only the dump may be wrong.";
  return true;
}

Finding explain_accumulation(const Subject& subject, const std::vector<const Suspect*>& rest, double error) {
  constexpr size_t most_named = 3;
  Finding finding{.cause = cause::accumulation, .stage = subject.info().name};
  std::vector<std::string> largest;
  for (size_t i = 0; i < std::min(rest.size(), most_named); ++i) {
    largest.push_back(fmt::format("'{}' ({})", rest[i]->site->name, percent(std::min(rest[i]->estimate / error, 1.0))));
  }
  finding.evidence = fmt::format(
      "No single layer is at fault: the errors of {} add up to about {}. The largest shares are those of {}.",
      count_of(rest.size(), "tensor"), decibels(error), join(largest, ", "));
  finding.advice =
      "If that is not enough, give the largest 16 bits first; `layerscope fix` searches for the cheapest such set. "
      "Quantization-aware training helps them all.";
  finding.impact_db = share_to_db(error);
  return finding;
}

// Files each tensor that clips only because of an earlier error under the most harmful finding before it.
void attach_consequences(const Subject& subject, const Survey& survey, Ranking& ranking) {
  NameSet taken;
  for (const RankedFinding& ranked : ranking.findings) taken.insert(ranked.finding.tensor.value_or(""));
  for (auto& [finding, harm] : ranking.findings) {
    if (!finding.tensor) continue;
    const NameSet later = subject.regions().downstream({*finding.tensor});
    for (size_t i = 0; i < survey.sites.size(); ++i) {
      const OwnSums& sums = survey.sites[i].sums;
      const std::string& name = subject.sites()[i].name;
      const bool pushed =
          sums.own > threshold::clearly * sums.inherent && sums.own > threshold::negligible * sums.replay;
      if (pushed && later.contains(name) && taken.insert(name).second) finding.consequences.push_back(name);
    }
  }
}

// With wrong inputs, later layers work outside the ranges that they were calibrated for: advice on them would mislead.
void defer_to_inputs(const Subject& subject, Ranking& ranking) {
  NameSet inputs;
  std::erase_if(ranking.findings, [&](const RankedFinding& ranked) {
    return ranked.finding.cause == cause::input && !inputs.insert(*ranked.finding.tensor).second;
  });
  if (inputs.empty()) return;
  const NameSet later = subject.regions().downstream(inputs);
  std::erase_if(ranking.findings, [&](const RankedFinding& ranked) {
    return !is_fault(ranked.finding) && (!ranked.finding.tensor || later.contains(*ranked.finding.tensor));
  });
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

  std::vector<std::optional<Finding>> explained = explain_suspects(subject, weighing);
  std::vector<Suspect> suspects;
  std::vector<std::optional<Finding>> findings;
  double sum = 0;
  for (size_t i = 0; i < explained.size(); ++i) {
    const Suspect& suspect = weighing.suspects[i];
    if (suspect.impact) ranking.impacts[suspect.site->name] = *suspect.impact;
    if (suspect.survey->finding) continue;
    // Later clipping can hide most of an offset, but not 12 dB of other errors. It also caps any error at a total loss.
    // No conversion intends two encodings.
    const bool unintended = suspect.site->pair->read_back || (explained[i] && explained[i]->pattern == pattern::offset);
    const bool undone = !unintended && suspect.impact && weighing.total &&
                        std::min(*suspect.impact, threshold::total_loss) >
                            threshold::two_bits * *weighing.total + threshold::negligible;
    if (undone && (!explained[i] || !keep_undone(subject, *explained[i], ranking))) continue;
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
    // Inputs that use few levels are no fault while that harms neither the outputs nor the layers after them.
    const bool harmless = findings[i] && findings[i]->pattern == pattern::calibration && !ranges_are_off &&
                          suspects[i].harm() < std::max(threshold::negligible, total / threshold::minor_part);
    if (findings[i] && !harmless && (stands_out[i] || is_fault(*findings[i]))) {
      if (suspects[i].impact) findings[i]->impact_db = share_to_db(*suspects[i].impact);
      ranking.findings.push_back({*findings[i], suspects[i].harm()});
      listed += suspects[i].estimate;
    } else {
      rest.push_back(&suspects[i]);
      floor += suspects[i].estimate;
    }
  }
  for (size_t i = outright; i < ranking.findings.size(); ++i) {
    auto& [finding, harm] = ranking.findings[i];
    // The figure of a whole output says nothing about a slice of it.
    if (floor > 0 && !finding.slice)
      finding.cost_db = 10 * std::log10(1 + std::min(harm, total > threshold::negligible ? total : harm) / floor);
  }
  const bool spread = !rest.empty() && threshold::dominant * rest[0]->estimate < floor;
  if (spread && rest.size() > 1 && floor > std::max(threshold::negligible, listed) && total > threshold::negligible) {
    ranking.findings.push_back({explain_accumulation(subject, rest, floor), floor});
  }
  defer_to_inputs(subject, ranking);
  attach_consequences(subject, survey, ranking);
  return ranking;
}

}  // namespace layerscope::diagnosis
