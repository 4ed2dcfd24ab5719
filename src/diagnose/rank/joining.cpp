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

void join_bodies(const Subject& subject, std::vector<Finding>& findings) {
  std::map<std::string, std::vector<Finding>> by_node;
  for (const BodyFindings& body : subject.evidence().bodies)
    std::ranges::copy(body.findings, std::back_inserter(by_node[body.node]));
  for (auto& [node, inner] : by_node) {
    const auto holds_node = [&](const Finding& finding) {
      return finding.stage == subject.info().name && finding.cause != cause::runtime &&
             std::ranges::count(finding.nodes, node) > 0;
    };
    std::ranges::stable_partition(inner, is_fault);
    const auto place = std::ranges::find_if(findings, holds_node) - findings.begin();
    if (place == std::ssize(findings)) {
      // Its honest errors do not matter to the outputs.
      std::erase_if(inner, std::not_fn(is_fault));
      findings.insert(std::ranges::find_if_not(findings, is_fault), inner.begin(), inner.end());
    } else if (!inner.empty()) {
      if (inner.size() == 1 && std::ranges::count_if(findings, holds_node) == 1)
        std::tie(inner[0].cost_db, inner[0].metric_cost) =
            std::tie(findings[place].cost_db, findings[place].metric_cost);
      // The rounding of the node's own result is another matter.
      std::erase_if(findings, [&](const Finding& finding) {
        const Site* site = holds_node(finding) ? subject.find(finding.tensor.value()) : nullptr;
        return site != nullptr && (is_fault(finding) || finding.cause == cause::unknown || !site->pair->encoding);
      });
      findings.insert(findings.begin() + place, inner.begin(), inner.end());
    }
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
