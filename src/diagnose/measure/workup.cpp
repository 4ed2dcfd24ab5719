#include "diagnose/measure/workup.h"

#include <algorithm>

namespace layerscope::diagnosis {
namespace {

// Replays with the target's weights, known or guessed, and splits the error.
void predict(Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const bool differ =
      std::ranges::any_of(workup.weights, [](const WeightCheck& weight) { return weight.error_share > 0; });
  if (differ) workup.model = with_honest_weights(specimen, workup.weights);
  if (differ && failure_of([&] { workup.weighted = specimen.run(workup.model); })) {
    workup.model = specimen.model;
    workup.weights.clear();
  }
  workup.unseen = unseen_rounding(specimen, workup.rounding, workup.weights);
  workup.split = split_error(specimen, workup.rounding, workup.weighted);
  const double unexplained =
      distance(clamped(workup.weighted, workup.rounding.held), specimen.target) - workup.split.rounding;
  // A device's converter may round the weights of the stage before once more.
  const bool may_differ = specimen.subject.shows_graph() ? workup.unseen.weights && workup.weights.empty()
                                                         : workup.rounding.step > 0 || !workup.rounding.declared;
  if (!may_differ || unexplained < workup.split.own / threshold::one_bit) return;
  workup.guess = guess_weights(specimen, workup.rounding, workup.split);
  if (!workup.guess) return;
  workup.weighted = workup.guess->weighted;
  workup.split = split_error(specimen, workup.rounding, workup.weighted);
}

}  // namespace

Workup::Workup(const Specimen& specimen)
    : specimen(specimen),
      rounding(rounding_of(specimen)),
      weights(check_weights(specimen)),
      model(specimen.model),
      weighted(specimen.replay) {
  predict(*this);
  // Bias correction and the like move values about as far as rounding the weights does, so that much proves nothing.
  const double blamed = split.rest + split.weights + split.rounding + (rounding.declared ? split.clipping : 0);
  has_excess =
      split.excess > std::max({blamed / threshold::one_bit, split.own / threshold::stray_part,
                               threshold::clearly * split.weights, threshold::approximation * energy(specimen.replay)});
  if (has_excess && unseen.any()) trial = try_eight_bits(specimen, model, unseen, rounding);
}

bool Workup::may_be_hidden_quantization() const {
  if (!unseen.any() || !specimen.subject.is_quantized()) return false;
  // With no rounding in sight on either side of it, its inputs may have been clipped on the way.
  const bool all_unseen = !specimen.subject.shows_graph() && rounding.step == 0 && !unseen.inputs_on_grid;
  return split.own < threshold::gross * energy(specimen.replay) || (all_unseen && !is_unrelated());
}

double Workup::allowed_residual() const {
  return std::min(split.rest / threshold::explains + threshold::one_bit * split.rounding,
                  split.rest / threshold::dominant);
}

bool Workup::is_unrelated() const {
  LineFit fit;
  for_each_pair(weighted, specimen.target, [&](double x, double y) { fit.add(x, y); });
  return square(fit.correlation()) < threshold::unrelated;
}

bool Workup::has_fitted_scale() const {
  const auto fitted = [&](const std::string& tensor) {
    const Site* site = specimen.subject.find(tensor);
    return site != nullptr && std::ranges::count(site->pair->flags, Flag::not_dequantized) > 0;
  };
  return fitted(specimen.site.name) || std::ranges::any_of(specimen.span.inputs, fitted);
}

}  // namespace layerscope::diagnosis
