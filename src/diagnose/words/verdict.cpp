#include "diagnose/words/verdict.h"

#include <cmath>
#include "base/text.h"
#include "diagnose/rank/ranking.h"
#include "diagnose/thresholds.h"
#include "diagnose/words/words.h"
#include "tasks/verdict.h"

namespace layerscope::diagnosis {
namespace {

bool is_model_fault(const Finding& finding) { return is_fault(finding) && finding.cause != cause::runtime; }

const char* grade(double sqnr_db) {
  if (sqnr_db >= 40) return "very close to";
  if (sqnr_db >= 30) return "close to";
  return sqnr_db >= 20 ? "fairly close to" : (sqnr_db >= 10 ? "well off" : "far from");
}

std::string quality(const Result& result, bool all_identical, Figure steps) {
  if (all_identical) return "Every compared tensor is identical to the reference's.";
  if (result.stages.empty()) return {};
  const Stage& last = result.stages.back();
  const bool is_faulty = std::ranges::any_of(result.findings, is_model_fault);
  if (last.identical)
    return fmt::format("The outputs{} are identical to the reference's.", is_faulty ? ", as they were paired," : "");
  const std::optional<WorstOutput> worst = worst_output(result);
  const std::string metric = metric_verdict(result);
  const std::string lead = metric.empty() ? "" : metric + " ";
  if (!last.sqnr_db || !worst) {
    const bool is_broken =
        std::ranges::any_of(result.outputs, [](const TensorRow& row) { return row.target_non_finite > 0; });
    return lead + (is_broken ? "The outputs hold NaN or Inf." : "The outputs have no SQNR; their rows say why.");
  }
  std::string figures = fixed(worst->sqnr_db, 1) + " dB" + worst->qualifier;

  if (steps && *steps < threshold::telling_steps) figures += fmt::format(", at most {:.1f} steps off", *steps);
  const bool misleading = worst->sqnr_db >= 20 && std::ranges::any_of(result.findings, [](const Finding& finding) {
                            return finding.slice || is_model_fault(finding);
                          });
  if (misleading) return fmt::format("{}{} at {}, but that is not the whole story.", lead, worst->subject, figures);
  // Beside the task's own metric, decibels get a grade only where the two agree that all is well.
  const bool is_graded = metric.empty() || (worst->sqnr_db >= 30 && harmed_task(result) == nullptr);
  if (!is_graded) return fmt::format("{}{} at {}.", lead, worst->subject, figures);
  return fmt::format("{}{} {} the reference's ({}).", lead, worst->subject, grade(worst->sqnr_db), figures);
}

// Findings are ranked by the task's metric too, so the first need not be the largest error.
bool is_largest_part(const Finding& finding, const Result& result) {
  const auto is_larger = [&](const auto& other) {
    return other.impact_db && *other.impact_db < *finding.impact_db - threshold::worthwhile_db;
  };
  const auto is_larger_elsewhere = [&](const TensorRow& row) {
    return row.name != finding.tensor && std::ranges::count(finding.consequences, row.name) == 0 && is_larger(row);
  };
  return finding.impact_db && std::ranges::none_of(result.findings, is_larger) &&
         std::ranges::none_of(result.tensors, is_larger_elsewhere);
}

std::string blame_spread(const Finding& spread, const std::vector<Finding>& findings) {
  const char* kind = spread.cause == cause::clipping ? "clipping" : "rounding";
  const auto single = std::ranges::find_if(findings, [](const Finding& one) { return one.tensor && !is_fault(one); });
  if (single == findings.end())
    return fmt::format("No single layer is at fault: the error is {}, spread over many.", kind);
  return fmt::format("The error is mainly {}, spread over many layers; a smaller part comes from '{}'.", kind,
                     *single->tensor);
}

std::string blame(const Result& result, bool is_far) {
  const std::vector<Finding>& findings = result.findings;
  if (const auto fault = std::ranges::find_if(findings, is_model_fault); fault != findings.end()) {
    if (fault->cause == cause::input) return fmt::format("Mend the input '{}' first.", *fault->tensor);
    if (fault->pattern == pattern::swapped)
      return fmt::format("The target has swapped '{}' with another output.", *fault->tensor);
    return fault->cause == cause::overflow
               ? fmt::format("Values do not fit their type at '{}'.", *fault->tensor)
               : fmt::format("Quantization does not explain the error at '{}'.", *fault->tensor);
  }
  const auto first = std::ranges::find_if_not(findings, is_fault);
  if (first == findings.end()) return is_far ? "No layer was found that explains the error." : "No layer is at fault.";
  if (!first->tensor) return blame_spread(*first, findings);
  if (first->cause == cause::unknown)
    return fmt::format("The evidence does not settle the cause of the error at '{}'.", *first->tensor);
  if (first->slice)
    return fmt::format("Quantization destroys the part of '{}' that comes from '{}'.", *first->tensor, *first->slice);
  const auto spread = std::ranges::find_if(findings, [&](const Finding& other) {
    return !other.tensor && other.impact_db && first->impact_db && *other.impact_db < *first->impact_db;
  });
  if (spread != findings.end()) return blame_spread(*spread, findings);
  return fmt::format("The error is that of quantization, and {} comes from '{}'.",
                     is_largest_part(*first, result) ? "the largest part" : "a part", *first->tensor);
}

}  // namespace

std::string verdict_of(const Result& result, const Diagnosis& diagnosis, bool all_identical, Figure steps) {
  std::vector<std::string> sentences{quality(result, all_identical, steps)};
  const std::optional<WorstOutput> worst = worst_output(result);
  if (!all_identical) sentences.push_back(blame(result, worst && worst->sqnr_db < -10 * std::log10(threshold::gross)));
  if (const auto runtime = std::ranges::find(result.findings, cause::runtime, &Finding::cause);
      runtime != result.findings.end()) {
    // What the user would get leads.
    if (runtime == result.findings.begin() && runtime->cost_db && runtime->impact_db) {
      sentences = {fmt::format("Deployed, the outputs are at {} dB. Probing hides the fault, which shows at '{}'.",
                               fixed(*runtime->impact_db, 1), *runtime->tensor)};
    } else {
      sentences.emplace_back("The deployed run differs from the probed one that these figures describe.");
    }
  }
  if (diagnosis.first_bad_stage && result.stages.size() > 1) {
    sentences.push_back(fmt::format("The first stage that goes wrong is '{}'.", *diagnosis.first_bad_stage));
  }
  if (result.coverage.unexamined_nodes > 0) {
    sentences.push_back(fmt::format("Not examined: {} inside If, Loop or Scan bodies.",
                                    count_of(result.coverage.unexamined_nodes, "node")));
  }
  std::erase(sentences, "");
  return join(sentences, " ");
}

}  // namespace layerscope::diagnosis
