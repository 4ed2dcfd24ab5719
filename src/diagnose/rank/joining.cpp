#include "diagnose/rank/joining.h"

#include <fmt/format.h>
#include "base/text.h"

namespace layerscope::diagnosis {
namespace {

bool have_one_cause(const RankedFinding& first, const RankedFinding& second) {
  const Finding& a = first.finding;
  const Finding& b = second.finding;
  if (a.pattern != b.pattern || first.remedies.size() != second.remedies.size()) return false;
  const bool is_of_operator =
      a.pattern == pattern::attribute || a.pattern == pattern::other_operator || a.pattern == pattern::border;
  return a.pattern == pattern::mask || (is_of_operator && a.proof && b.proof && a.proof->edit == b.proof->edit);
}

}  // namespace

void join_repeats(Ranking& ranking) {
  std::vector<RankedFinding>& findings = ranking.findings;
  for (size_t first = 0; first < findings.size(); ++first) {
    std::vector<std::string> others;
    for (size_t i = findings.size(); --i > first;) {
      const RankedFinding& other = findings[i];
      if (!have_one_cause(findings[first], other)) continue;
      others.insert(others.begin(), other.finding.tensor.value());
      findings[first].harm += other.harm;
      for (size_t r = 0; r < other.remedies.size(); ++r) {
        Remedy& remedy = findings[first].remedies[r];
        // The advice must hold for all, so the widest range gives the words.
        if (!remedy.settings.empty() &&
            other.remedies[r].settings.at(0).range.min <
                std::ranges::min(remedy.settings, {}, [](const Setting& one) { return one.range.min; }).range.min)
          remedy.words = other.remedies[r].words;
        std::ranges::copy(other.remedies[r].mended, std::back_inserter(remedy.mended));
        std::ranges::copy(other.remedies[r].settings, std::back_inserter(remedy.settings));
      }
      findings.erase(findings.begin() + static_cast<ptrdiff_t>(i));
    }
    if (!others.empty())
      findings[first].finding.evidence += fmt::format(" The same was shown for {}.", list_some(others, 3));
  }
}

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

void attach_consequences(const Subject& subject, const Survey& survey, Ranking& ranking) {
  NameSet taken;
  for (const RankedFinding& ranked : ranking.findings) taken.insert(ranked.finding.tensor.value_or(""));
  for (RankedFinding& ranked : ranking.findings) {
    Finding& finding = ranked.finding;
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

}  // namespace layerscope::diagnosis
