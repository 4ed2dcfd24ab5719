#include "diagnose/verdict.h"

#include "base/text.h"
#include "diagnose/ranking.h"
#include "diagnose/words.h"

namespace layerscope::diagnosis {
namespace {

const char* grade(double sqnr_db) {
  if (sqnr_db >= 40) return "very close to";
  if (sqnr_db >= 30) return "close to";
  return sqnr_db >= 20 ? "fairly close to" : (sqnr_db >= 10 ? "well off" : "far from");
}

std::string quality(const Result& result, bool all_identical) {
  if (all_identical) return "Every compared tensor is identical to the reference's.";
  if (result.stages.empty()) return {};
  const Stage& last = result.stages.back();
  if (last.identical) return "The outputs are identical to the reference's.";
  if (!last.sqnr_db) return "The outputs have no SQNR; their rows say why.";
  Figure steps;
  for (const TensorRow& output : result.outputs) steps = std::max(steps, output.max_error_steps);
  const std::string figures = fmt::format(
      "{:.1f} dB{}", *last.sqnr_db,
      steps ? fmt::format(", at most {} step{} off", number(*steps), number(*steps) == "1" ? "" : "s") : "");
  const bool misleading =
      !result.findings.empty() && (result.findings[0].slice || is_fault(result.findings[0])) && *last.sqnr_db >= 20;
  return misleading ? fmt::format("The outputs are at {}, but that is not the whole story.", figures)
                    : fmt::format("The outputs are {} the reference's ({}).", grade(*last.sqnr_db), figures);
}

std::string blame(const Result& result) {
  const auto fault = std::ranges::find_if(result.findings, is_fault);
  if (result.findings.empty()) return "No fault was found.";
  if (fault == result.findings.end()) {
    const Finding& first = result.findings[0];
    if (first.cause == cause::unknown)
      return fmt::format("The largest error is at '{}', for a cause that the evidence does not settle.", *first.tensor);
    return first.tensor
               ? fmt::format("No conversion fault was found; the largest quantization error is at '{}'.", *first.tensor)
               : "No fault was found; the error is rounding, spread over many layers.";
  }
  if (fault->cause == cause::input) return fmt::format("Mend the input '{}' first.", *fault->tensor);
  if (fault->cause == cause::runtime) return "The deployed run differs from the probed one.";
  return fault->cause == cause::overflow
             ? fmt::format("Values do not fit their type at '{}'.", *fault->tensor)
             : fmt::format("Quantization does not explain the error at '{}'.", *fault->tensor);
}

}  // namespace

std::string verdict_of(const Result& result, const Diagnosis& diagnosis, bool all_identical) {
  std::vector<std::string> sentences{quality(result, all_identical)};
  if (!all_identical || !result.findings.empty()) sentences.push_back(blame(result));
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
