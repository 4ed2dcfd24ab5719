#include "diagnose/diagnose.h"

#include <deque>

#include "base/text.h"
#include "diagnose/hypotheses/deployed.h"
#include "diagnose/hypotheses/overflow.h"
#include "diagnose/rank/by_metric.h"
#include "diagnose/rank/joining.h"
#include "diagnose/reproduce.h"
#include "diagnose/words/verdict.h"
#include "diagnose/words/words.h"
#include "tasks/scorer.h"
#include "tensor/convert.h"

namespace layerscope {
namespace diagnosis {
namespace {

struct StageReport {
  Survey survey;
  Ranking ranking;
};

void note_unreplayed(const Subject& subject, StageReport& report) {
  std::vector<std::string> names;
  for (size_t i = 0; i < subject.sites().size(); ++i) {
    const Site& site = subject.sites()[i];
    if (report.survey.sites[i].samples == 0 && !site.figures->identical()) names.push_back(site.name);
  }
  if (names.empty() || subject.identical()) return;
  report.ranking.notes.gap(
      "No own error for {}: the target's inputs to it are missing or of another shape, or its operators are random or "
      "refuse them.",
      list_some(names));
}

StageReport examine(const Subject& subject, const Budget& budget) {
  StageReport report;
  Notes notes;
  const auto attempt = [&](const char* what, const std::function<void()>& work) {
    const std::optional<std::string> failure = failure_of(work);
    if (failure) notes.gap("Diagnosis of '{}' could not {}: {}", subject.info().name, what, *failure);
    return !failure;
  };

  if (attempt("measure own errors", [&] { report.survey = survey(subject, budget); })) {
    attempt("weigh the errors", [&] { report.ranking = rank_errors(subject, report.survey, budget); });
    attempt("check the deployed run", [&] {
      if (auto found = check_deployed(subject, report.survey)) report.ranking.findings.push_back(std::move(*found));
    });
    note_unreplayed(subject, report);
  }
  report.ranking.notes.add(notes);
  return report;
}

// A simulation stands for a device yet to be chosen, so the risk is a finding there. For a real target it is a note.
void warn_of_float16(const Subject& subject, Ranking& ranking) {
  const auto known = [](const RankedFinding& ranked) { return ranked.finding.pattern == pattern::float16; };
  const std::optional<Finding> risk = foresee_float16_overflow(subject);
  if (!risk || std::ranges::any_of(ranking.findings, known)) return;
  if (subject.info().simulated) {
    ranking.findings.push_back({*risk, 0});
  } else {
    ranking.notes.gap("'{}': {}", *risk->tensor, risk->evidence);
  }
}

// Stages may show different tensors, so one fault can end in a larger region in one of them.
bool is_same_place(const Finding& a, const Finding& b) {
  if ((a.cause == cause::runtime) != (b.cause == cause::runtime)) return false;
  const auto holds = [](const Finding& outer, const Finding& inner) {
    return inner.node && !inner.node->empty() && std::ranges::count(outer.nodes, *inner.node) > 0;
  };
  return a.tensor == b.tensor || holds(a, b) || holds(b, a);
}

// A stage whose outputs equal those of the stage before adds no harm, however its inner tensors were paired.
bool repeats_previous_stage(const Subject& subject) {
  const auto& changes = subject.stage().against_previous;
  const auto same_output = [&](const ValueInfo& output) {
    return changes.contains(output.name) && changes.at(output.name).identical();
  };
  const auto same_site = [&](const Site& site) {
    return changes.contains(site.name) ? changes.at(site.name).identical() : site.figures->identical();
  };
  return !changes.empty() && (std::ranges::all_of(subject.regions().graph().outputs, same_output) ||
                              std::ranges::all_of(subject.sites(), same_site));
}

// Keeps what this stage adds to the stages before, and says how it departs from them.
void add_stage_findings(const Subject& subject, std::vector<RankedFinding> found, std::vector<RankedFinding>& all) {
  const bool unchanged = repeats_previous_stage(subject);
  std::erase_if(found, [&](const RankedFinding& ranked) {
    if (unchanged && ranked.finding.cause != cause::runtime && ranked.harm > 0) return true;
    return std::ranges::any_of(all, [&](const RankedFinding& earlier) {
      const bool is_new_fault = is_fault(ranked.finding) && !is_fault(earlier.finding);
      return is_same_place(earlier.finding, ranked.finding) && !is_new_fault &&
             ranked.harm <= threshold::one_bit * earlier.harm;
    });
  });
  for (RankedFinding& ranked : found) {
    Finding& finding = ranked.finding;
    const Subject* before = subject.before();
    if (before != nullptr && (finding.cause == cause::mismatch || finding.cause == cause::overflow) &&
        ranked.harm > 0) {
      const bool runs_it = !subject.shows_graph() && before->shows_graph();
      finding.evidence += fmt::format(" '{}' does not have this error, so it comes from {}.", before->info().name,
                                      runs_it ? "the compiler or the runtime" : "this conversion step");
    }
    all.push_back(std::move(ranked));
  }
}

bool makes_stage_bad(const RankedFinding& ranked) {
  const Finding& finding = ranked.finding;
  // This machine's kernels are not a step of the conversion.
  if (finding.cause == cause::runtime) return false;
  return is_fault(finding) ? ranked.harm > 0 : ranked.harm > threshold::gross;
}

void fill_rows(const Subject& subject, const StageReport& report, std::vector<TensorRow>& rows) {
  for (TensorRow& row : rows) {
    const Site* site = subject.find(row.name);
    if (site == nullptr || report.survey.sites.empty()) continue;
    const OwnSums& sums = report.survey.sites[site - subject.sites().data()].sums;
    if (sums.replay > 0 && sums.non_finite == 0) row.own_sqnr_db = share_to_db(sums.own / sums.replay);
    const auto impact = report.ranking.impacts.find(row.name);
    if (impact != report.ranking.impacts.end()) row.impact_db = share_to_db(impact->second);
  }
}

// Over the outputs and all samples. Where no encoding is declared, the step is estimated.
Figure largest_error_in_steps(const Subject& subject, const Survey& survey) {
  Figure largest;
  for (const ValueInfo& output : subject.regions().graph().outputs) {
    const Site* site = subject.find(output.name);
    if (site == nullptr || site->discrete) continue;
    Figure steps = site->figures->max_error_steps;
    Series values;
    for (const Observation& seen : survey.outputs) {
      const Tensor* value = seen.target_view(output.name);
      if (!steps && value != nullptr) values.push_back(convert(*value, DType::f32));
    }
    const Interval range = extent(values);
    const std::optional<double> step = range.low < range.high ? estimate_step(values) : std::nullopt;
    if (step && site->figures->max_abs_error) steps = *site->figures->max_abs_error / *step;
    if (!steps) return std::nullopt;
    largest = std::max(largest, steps);
  }
  return largest;
}

void write_test_cases(const Subject& subject, const StageReport& report, Result& result) {
  const Survey& survey = report.survey;
  const std::vector<std::string>& names = subject.evidence().options.reproduce;
  for (size_t i = 0; i < names.size() && !survey.sites.empty(); ++i) {
    const auto has_written_it = [&](const BodyFindings& body) { return names[i].starts_with(body.prefix); };
    if (std::ranges::any_of(subject.evidence().bodies, has_written_it)) continue;
    const Site& site = site_to_reproduce(subject, names[i]);
    const Graph* edited = report.ranking.edited.contains(site.name) ? &report.ranking.edited.at(site.name) : nullptr;
    const auto failure = failure_of([&] { result.notes.fact("{}", reproduce(subject, site, survey, edited, i + 1)); });
    if (failure) result.notes.gap("No test case for '{}' was written: {}", names[i], *failure);
  }
}

void diagnose_stages(const Case& evidence, Progress& progress, Result& result) {
  const Budget budget = budget_for(evidence);
  std::deque<Subject> subjects;
  std::vector<RankedFinding> findings;
  StageReport report;
  Diagnosis summary;
  for (const StageCase& stage : evidence.stages) {
    const Subject& subject = subjects.emplace_back(evidence, stage, subjects.empty() ? nullptr : &subjects.back());
    report = examine(subject, budget);
    if (&stage == &evidence.stages.back()) warn_of_float16(subject, report.ranking);
    add_stage_findings(subject, report.ranking.findings, findings);
    result.notes.add(report.ranking.notes);
    if (const std::vector<std::string>& undone = report.ranking.undone; !undone.empty()) {
      result.rewrites.push_back(
          {rewrite::undone, subject.info().name, undone,
           fmt::format(
               "The outputs do not show how far these differ from the reference's, so later layers undo it{}: {}.",
               subject.shows_graph() ? "" : ", or their dumps hold something else", list_some(undone, 3))});
      result.notes.fact("{}", result.rewrites.back().evidence);
    }
    if (!summary.first_bad_stage && std::ranges::any_of(findings, makes_stage_bad))
      summary.first_bad_stage = subject.info().name;
    progress.advance(1);
  }
  // Nothing else can be trusted until the inputs are right. What names no cause comes last, but before an
  // honest error against which nothing helped.
  std::ranges::stable_sort(findings, std::greater(), [](const RankedFinding& ranked) {
    const Finding& finding = ranked.finding;
    const bool is_futile = !is_fault(finding) && !finding.tried.empty() && finding.gain < threshold::worthwhile_db;
    return std::tuple(finding.cause == cause::input, !is_futile, finding.cause != cause::accumulation, ranked.harm);
  });
  rank_by_metric(result.tasks, subjects.back().info().name, findings);
  // This computer's kernels matter less than a fault that goes to the device.
  const auto is_of_this_computer = [&](const RankedFinding& ranked) {
    return ranked.finding.cause == cause::runtime && std::ranges::any_of(subjects, [&](const Subject& subject) {
             return subject.info().name == ranked.finding.stage && subject.shows_graph() && !subject.info().on_provider;
           });
  };
  const auto goes_to_device = [&](const RankedFinding& ranked) {
    return !is_of_this_computer(ranked) &&
           (is_fault(ranked.finding) || ranked.finding.stage != subjects.front().info().name);
  };
  const auto last_fault = std::ranges::find_if(findings.rbegin(), findings.rend(), goes_to_device).base();
  std::stable_partition(findings.begin(), last_fault, std::not_fn(is_of_this_computer));
  for (RankedFinding& ranked : findings) result.findings.push_back(std::move(ranked.finding));

  const Subject& last = subjects.back();
  join_bodies(last, result.findings);
  for (auto* rows : {&result.inputs, &result.outputs, &result.tensors}) fill_rows(last, report, *rows);
  write_test_cases(last, report, result);
  summary.own_error_samples = last.identical() ? 0 : std::ssize(report.survey.positions);
  summary.impact_samples = static_cast<int64_t>(report.ranking.impact_samples);
  summary.verdict = verdict_of(result, summary,
                               last.identical() && !last.sites().empty() &&
                                   std::ranges::all_of(evidence.bodies, &BodyFindings::identical) &&
                                   std::ranges::count(result.findings, cause::mismatch, &Finding::cause) == 0,
                               largest_error_in_steps(last, report.survey));
  result.diagnosis = summary;
}

}  // namespace
}  // namespace diagnosis

void diagnose(const Case& evidence, Result& result) {
  if (evidence.stages.empty() || evidence.samples.empty()) return;
  Progress silent;
  Progress& progress = evidence.progress != nullptr ? *evidence.progress : silent;
  progress.start("Diagnosing", evidence.stages.size());
  diagnosis::diagnose_stages(evidence, progress, result);
  progress.finish();
}

}  // namespace layerscope
