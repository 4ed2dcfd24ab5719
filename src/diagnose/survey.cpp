#include "diagnose/survey.h"

#include "base/parallel.h"
#include "diagnose/hypotheses/discrete.h"
#include "diagnose/hypotheses/overflow.h"
#include "diagnose/measure/replay.h"

namespace layerscope::diagnosis {
namespace {

SiteSurvey survey_site(const Subject& subject, const Site& site, const Observation& seen, const Tensor& replay) {
  SiteSurvey found{.worst_position = seen.position};
  if (site.discrete) {
    found.samples = seen.target.contains(site.name) ? 1 : 0;
    found.finding = check_discrete(subject, site, seen, replay);
  } else if (const std::optional<Triple> triple = make_triple(site, seen, replay)) {
    found.sums = own_sums(site, *triple);
    found.samples = 1;
    found.worst_error = found.sums.inherent;
    if (site.figures->non_finite_mismatches > 0) found.finding = find_non_finite(subject, site, seen, *triple);
  }
  return found;
}

Observation outputs_alone(const Subject& subject, const Observation& seen) {
  Observation kept{.position = seen.position, .index = seen.index};
  const std::string& mask = subject.evidence().scorer->padding().mask;
  if (seen.reference.contains(mask)) kept.reference[mask] = seen.reference.at(mask);
  for (const ValueInfo& output : subject.regions().graph().outputs) {
    if (seen.reference.contains(output.name)) kept.reference[output.name] = seen.reference.at(output.name);
    if (seen.target.contains(output.name)) kept.target[output.name] = seen.target.at(output.name);
  }
  return kept;
}

void merge_surveys(SiteSurvey& total, SiteSurvey& part) {
  total.sums.merge(part.sums);
  total.samples += part.samples;
  if (part.worst_error > total.worst_error) {
    total.worst_error = part.worst_error;
    total.worst_position = part.worst_position;
  }
  if (!total.finding) total.finding = std::move(part.finding);
}

}  // namespace

Survey survey(const Subject& subject, const Budget& budget) {
  std::vector<size_t> positions = choose_samples(subject.evidence(), budget.survey_samples);
  std::map<size_t, Observation> kept;
  for (const size_t position : choose_samples(subject.evidence(), budget.close_samples)) {
    if (!subject.identical() && std::ranges::count(positions, position) > 0) kept[position] = {};
  }
  const std::vector<Site>& sites = subject.sites();
  const auto replay = subject.identical() ? nullptr : std::make_shared<const Replay>(subject);
  std::vector<Observation> outputs(positions.size());
  std::vector<std::vector<SiteSurvey>> by_sample(positions.size(), std::vector<SiteSurvey>(sites.size()));
  // Those that are kept come last, so that they do not add to the others' memory.
  std::ranges::stable_partition(positions, [&](size_t position) { return !kept.contains(position); });
  const auto survey_sample = [&](size_t place, const Observation& seen) {
    outputs[place] = outputs_alone(subject, seen);
    if (kept.contains(seen.position)) kept.at(seen.position) = seen;
    const TensorMap replayed = replay ? replay->run(seen) : TensorMap();
    for (size_t i = 0; i < sites.size(); ++i) {
      const auto value = replayed.find(sites[i].name);
      if (value != replayed.end()) by_sample[place][i] = survey_site(subject, sites[i], seen, value->second);
    }
  };
  with_threads(std::min(static_cast<int>(budget.samples_at_once), thread_count()),
               [&] { subject.observe(positions, survey_sample); });
  Survey total{.positions = std::move(positions),
               .sites = std::vector<SiteSurvey>(sites.size()),
               .outputs = std::move(outputs),
               .kept = std::move(kept),
               .replay = replay};
  for (std::vector<SiteSurvey>& sample : by_sample) {
    for (size_t i = 0; i < sites.size(); ++i) merge_surveys(total.sites[i], sample[i]);
  }
  return total;
}

}  // namespace layerscope::diagnosis
