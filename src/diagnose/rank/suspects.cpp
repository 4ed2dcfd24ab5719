#include "diagnose/rank/suspects.h"

#include "base/parallel.h"
#include "diagnose/measure/aftermath.h"
#include "diagnose/measure/ranges.h"
#include "diagnose/measure/rounding.h"
#include "diagnose/words/words.h"
#include "tasks/scorer.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

double own_share(const Suspect& suspect) { return suspect.survey->sums.share(); }

// Where a small own error can do great harm: inputs, lost infinities, and slices that go straight to an output.
bool is_prominent(const Subject& subject, const Site& site) {
  return site.node == nullptr || site.figures->non_finite_mismatches > 0 ||
         (is(site.node, trait::joins) && subject.regions().is_exposed(site.name));
}

std::vector<Suspect> list_suspects(const Subject& subject, const Survey& survey) {
  std::vector<Suspect> suspects;
  for (size_t i = 0; i < survey.sites.size(); ++i) {
    const OwnSums& sums = survey.sites[i].sums;
    // A layer that brings its values back towards the reference's undoes an earlier difference, and is not at fault.
    const bool undoes = sums.inherent > threshold::one_bit * sums.accumulated;
    const Site& site = subject.sites()[i];
    // A Concat whose inputs already share its step has no error of its own, and may still be why a slice is lost.
    const bool may_hold_dead_slice = is(site.node, trait::joins) && is_prominent(subject, site) && sums.accumulated > 0;
    if ((sums.share() > threshold::float_noise && !undoes) || may_hold_dead_slice)
      suspects.push_back({&subject.sites()[i], &survey.sites[i]});
  }
  std::ranges::stable_sort(suspects, std::greater(), own_share);
  return suspects;
}

// The samples in which a leading suspect's error is concentrated, then an even choice.
std::vector<size_t> telling_samples(const Subject& subject, const std::vector<Suspect>& suspects,
                                    const Budget& budget) {
  std::vector<size_t> positions;
  const auto add = [&](size_t position) {
    const bool fresh = std::ranges::find(positions, position) == positions.end();
    if (fresh && positions.size() < budget.close_samples) positions.push_back(position);
  };
  for (size_t i = 0; i < std::min(suspects.size(), budget.suspects); ++i) {
    const SiteSurvey& survey = *suspects[i].survey;
    // Among few samples, one holds half of an error by chance.
    const double others = survey.sums.inherent - survey.worst_error;
    const double typical = others / static_cast<double>(std::max<size_t>(survey.samples, 2) - 1);
    if (survey.worst_error > std::max(others, threshold::one_bit * typical) &&
        positions.size() <= budget.close_samples / 2)
      add(survey.worst_position);
  }
  std::ranges::for_each(choose_samples(subject.evidence(), budget.close_samples), add);
  return positions;
}

std::vector<Observation> observations_at(const Subject& subject, const Survey& survey,
                                         const std::vector<size_t>& positions) {
  std::vector<Observation> samples(positions.size());
  std::vector<size_t> missing;
  for (size_t i = 0; i < positions.size(); ++i) {
    if (survey.kept.contains(positions[i])) {
      samples[i] = survey.kept.at(positions[i]);
    } else {
      missing.push_back(positions[i]);
    }
  }
  subject.observe(missing, [&](size_t place, Observation seen) {
    samples[std::ranges::find(positions, missing[place]) - positions.begin()] = std::move(seen);
  });
  return samples;
}

std::optional<OutputScore> total_error(const Subject& subject, const std::vector<Observation>& samples) {
  OutputScore error;
  for (const Observation& seen : samples) {
    for (const ValueInfo& output : subject.regions().graph().outputs) {
      if (is_float(subject.regions().dtype(output.name)) && !seen.target.contains(output.name)) return std::nullopt;
    }
    error.merge(subject.evidence().scorer->score(seen.reference, seen.target));
  }
  return error;
}

// The outputs' error when the float model runs with only this site's own error added.
OutputScore measure_impact(const Specimen& specimen, const Aftermath& aftermath) {
  const Regions& regions = specimen.subject.regions();
  const std::string& tensor = specimen.site.name;
  std::vector<TensorMap> samples;
  for (size_t i = 0; i < specimen.triples.size(); ++i) {
    samples.push_back(specimen.observations[i]->reference);
    samples[i][tensor] = convert(with_own_error(specimen.site, specimen.triples[i]), regions.dtype(tensor));
  }
  aftermath.follow(tensor, samples);
  OutputScore error;
  for (size_t i = 0; i < samples.size(); ++i)
    error.merge(specimen.subject.evidence().scorer->score(specimen.observations[i]->reference, samples[i]));
  return error;
}

void measure(const Subject& subject, const Aftermath& aftermath, const std::vector<Suspect*>& chosen,
             Weighing& weighing) {
  std::vector<std::optional<std::string>> failures(chosen.size());
  parallel_for(chosen.size(), [&](size_t i) {
    Suspect& suspect = *chosen[i];
    failures[i] = failure_of([&] {
      const Specimen specimen(subject, *suspect.site, weighing.samples);
      if (specimen.triples.empty()) return;
      const auto slice = subject.regions().is_exposed(suspect.site->name) && is(suspect.site->node, trait::joins)
                             ? find_dead_slice(specimen, rounding_of(specimen).step)
                             : std::nullopt;
      if (slice) suspect.slice_harm = slice->error_share;
      const OutputScore impact = measure_impact(specimen, aftermath);
      suspect.impact = impact.share();
      suspect.impact_values = impact.effective_values();
      if (!weighing.task_total) return;
      suspect.task_part = impact.task_share() / *weighing.task_total;
      suspect.spoils_task = threshold::dominant * *suspect.task_part > 1 && *suspect.task_part < threshold::two_bits &&
                            impact.task_share() > threshold::task_harm;
    });
  });
  const auto failed = std::ranges::find_if(failures, [](const auto& failure) { return failure.has_value(); });
  if (failed == failures.end()) return;
  weighing.notes.gap("The impact of '{}' could not be measured, so its own error stands in: {}",
                     chosen[failed - failures.begin()]->site->name, **failed);
}

// An impact that rests on one or two values is a matter of luck, by about 6 dB either way: as much as layers differ in
// sensitivity. So it is drawn towards the typical impact, by up to that much.
double tempered(double impact, double values, double typical) {
  if (impact == 0) return 0;
  return impact * std::clamp(std::pow(typical / impact, 2 / (values + 2)), 1 / threshold::one_bit, threshold::one_bit);
}

// Gives the unmeasured suspects the median sensitivity of the measured ones. Returns the sum of all impacts.
double estimate_the_rest(std::vector<Suspect>& suspects) {
  std::vector<double> sensitivities;
  for (const Suspect& suspect : suspects) {
    if (suspect.impact && own_share(suspect) > 0) sensitivities.push_back(*suspect.impact / own_share(suspect));
  }
  std::ranges::sort(sensitivities);
  const double typical = sensitivities.empty() ? 1 : sensitivities[(sensitivities.size() - 1) / 2];
  double sum = 0;
  for (Suspect& suspect : suspects) {
    suspect.estimate = typical * own_share(suspect);
    if (suspect.impact) suspect.estimate = tempered(*suspect.impact, suspect.impact_values, suspect.estimate);
    sum += suspect.estimate;
  }
  return sum;
}

}  // namespace

Weighing weigh_suspects(const Subject& subject, const Survey& survey, const Budget& budget) {
  Weighing weighing{.suspects = list_suspects(subject, survey)};
  std::vector<Suspect>& suspects = weighing.suspects;
  if (suspects.empty()) return weighing;
  weighing.samples = observations_at(subject, survey, telling_samples(subject, suspects, budget));
  if (const std::optional<OutputScore> total = total_error(subject, weighing.samples)) {
    weighing.total = total->share();
    if (subject.evidence().scorer->has_own_stand_in() && total->task_share() > 0)
      weighing.task_total = total->task_share();
  }

  const Aftermath aftermath(subject.regions());
  // While most of the outputs' error is unaccounted for, the culprit is a sensitive tensor further down the list.

  for (size_t round = 0; round < threshold::most_impact_rounds && round * budget.suspects < suspects.size(); ++round) {
    std::vector<Suspect*> chosen;
    for (size_t i = round * budget.suspects; i < suspects.size(); ++i) {
      const bool due = i < (round + 1) * budget.suspects || (round == 0 && is_prominent(subject, *suspects[i].site));
      if (due && !suspects[i].impact && chosen.size() < 2 * budget.suspects) chosen.push_back(&suspects[i]);
    }
    // An output's own error reaches the user whole, and takes no run to weigh.
    for (const ValueInfo& output : subject.regions().graph().outputs) {
      const auto own = std::ranges::find(suspects, subject.find(output.name), &Suspect::site);
      const bool is_free = own != suspects.end() && subject.regions().topology().consumers(output.name).empty();
      if (is_free && !own->impact && chosen.size() < 2 * budget.suspects && std::ranges::count(chosen, &*own) == 0)
        chosen.push_back(&*own);
    }
    measure(subject, aftermath, chosen, weighing);
    if (estimate_the_rest(suspects) > weighing.total.value_or(0) / threshold::dominant) break;
  }
  std::ranges::stable_sort(suspects, std::greater(), &Suspect::harm);
  return weighing;
}

}  // namespace layerscope::diagnosis
