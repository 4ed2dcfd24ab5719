#include "diagnose/hypotheses/proof.h"

#include <cassert>
#include "diagnose/measure/patterns.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

double honest_error(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const double signal = energy(specimen.target);
  const double steps = static_cast<double>(value_count(specimen.target)) * square(workup.rounding.step) / 12;
  const double floats =
      (square(workup.rounding.relative_step) + threshold::approximation / threshold::minor_part) * signal;
  const bool rounds_unseen = workup.rounding.step > 0 || specimen.subject.is_quantized();
  return steps + floats + (rounds_unseen ? workup.trial.error : 0);
}

}  // namespace

Prover::Prover(const Workup& workup)
    : workup_(&workup),
      telling_(workup.specimen.worst_sample(workup.weighted)),
      before_(residual(workup.weighted)),
      honest_(honest_error(workup)) {}

bool Prover::is_worth_searching() const {
  const bool may_be_weights = workup_->unseen.weights && workup_->specimen.span.has(trait::product);
  return workup_->specimen.site.node != nullptr && (workup_->has_excess || !may_be_weights) &&
         before_ > threshold::dominant * honest_;
}

double Prover::residual(const Tensor& values, size_t sample) const {
  const Series found{workup_->specimen.target[sample]};
  if (workup_->has_fitted_scale()) return match_gain({values}, found).residual;
  return distance(clamped({values}, workup_->rounding.held), found);
}

double Prover::residual(const Series& values) const {
  assert(values.size() == workup_->specimen.target.size());
  double sum = 0;
  for (size_t sample = 0; sample < values.size(); ++sample) sum += residual(values[sample], sample);
  return sum;
}

bool Prover::is_promising(double residual_in_telling_sample) const {
  return threshold::clearly * residual_in_telling_sample < residual(workup_->weighted[telling_], telling_);
}

bool Prover::is_proof(double residual) const {
  return residual <= threshold::one_bit * honest_ && threshold::dominant * residual <= before_;
}

Proof Prover::proof(const std::string& edit, double residual) const {
  const double signal = std::max(energy(workup_->weighted), energy(workup_->specimen.target));
  return {edit, share_to_db(before_ / signal), share_to_db(residual / signal)};
}

Finding Prover::finding(const char* pattern, const std::string& does, const std::string& asked, double residual) const {
  Finding finding = workup_->specimen.finding(cause::mismatch, pattern);
  finding.proof = proof(does, residual);
  finding.evidence = fmt::format("The target {}{}. {}", does, asked.empty() ? "" : "; the model asks for " + asked,
                                 proof_text(*finding.proof));
  return finding;
}

}  // namespace layerscope::diagnosis
