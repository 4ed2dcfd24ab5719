#include "diagnose/hypotheses/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "diagnose/hypotheses/proof.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

struct Misreading {
  std::string does;
  Encoding read_as;
};

std::vector<Misreading> misreadings_of(const Encoding& encoding, const std::string& what) {
  std::vector<Misreading> all;
  if (std::ranges::count(encoding.zero_point, 0) < std::ssize(encoding.zero_point)) {
    all.push_back(
        {fmt::format("takes 0 for the zero point of {}, which is {}", what, encoding.zero_point_at(0)), encoding});
    all.back().read_as.zero_point.clear();
  }
  if (encoding.scale.size() > 1) {
    all.push_back({fmt::format("reads all the codes of {} with the first of its scales", what), encoding});
    std::ranges::fill(all.back().read_as.scale, encoding.scale.front());
  }
  return all;
}

}  // namespace

std::optional<Explanation> find_rounding_mode(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const double step = workup.rounding.step;
  const auto count = static_cast<double>(value_count(specimen.target));
  // Another mode moves half of the codes by one.
  if (step == 0 || workup.split.rest < count * square(step) / threshold::minor_part ||
      workup.split.excess > workup.split.rest / threshold::one_bit || count < threshold::values_for_a_guess ||
      workup.has_fitted_scale()) {
    return std::nullopt;
  }
  const Encoding* declared = workup.rounding.declared ? &*workup.rounding.declared : nullptr;
  if (declared != nullptr && !declared->is_per_tensor()) return std::nullopt;
  const std::array<std::pair<const char*, double (*)(double)>, 3> modes = {{
      {"rounds down (truncates its codes)", [](double x) { return std::floor(x); }},
      {"rounds towards zero (truncates)", [](double x) { return std::trunc(x); }},
      {"rounds up", [](double x) { return std::ceil(x); }},
  }};
  for (const auto& [does, round] : modes) {
    const Series rounded = mapped(workup.weighted, [&](float v) {
      return workup.rounding.held.clamp(static_cast<float>(round(v / step) * step));
    });
    const double residual = distance(rounded, specimen.target);
    if (threshold::one_bit * residual > workup.split.rest) continue;
    Finding finding = Prover(workup).finding(pattern::arithmetic, does, "rounding to the nearest", residual);
    finding.cause = cause::resolution;  // Many healthy kernels do this, so it counts only where it costs.
    finding.evidence += " Such an error has one sign, so later sums and averages do not cancel it.";
    finding.advice = "Look for a rounding option of the converter, or add half a step to this layer's bias.";
    return finding;
  }
  return std::nullopt;
}

std::optional<Explanation> find_wrong_signedness(const Workup& workup) {
  const Rounding& rounding = workup.rounding;
  if (!workup.has_excess || rounding.step == 0 || !rounding.declared || !rounding.declared->is_per_tensor())
    return std::nullopt;
  const double period = rounding.levels() * rounding.step;
  const bool is_signed = value_range(rounding.declared->dtype).first < 0;
  const double shift = is_signed ? period / 2 : -period / 2;
  const Interval other{static_cast<float>(rounding.held.low + shift), static_cast<float>(rounding.held.high + shift)};
  // The values must suit the other type's range, and reach well into the half that only it has.
  const Interval due = extent(workup.weighted);
  const double beyond = is_signed ? due.high - rounding.held.high : rounding.held.low - due.low;
  if (beyond < period / 8 || due.low < other.low - period / 8 || due.high > other.high + period / 8)
    return std::nullopt;
  double residual = 0;
  for_each_pair(clamped(workup.weighted, other), workup.specimen.target,
                [&](double v, double found) { residual += square(std::remainder(found - v, period)); });
  const Prover prover(workup);
  if (!prover.is_proof(residual)) return std::nullopt;
  Finding finding = prover.finding(pattern::arithmetic,
                                   fmt::format("makes {} codes, which are read as {}",
                                               is_signed ? "unsigned" : "signed", is_signed ? "signed" : "unsigned"),
                                   "", residual);
  finding.advice = fmt::format("Read this tensor as {}int{}. More bits will not help.", is_signed ? "u" : "",
                               bit_width(rounding.declared->dtype));
  return finding;
}

std::optional<Explanation> find_misread_codes(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const Prover prover(workup);
  if (!workup.has_excess || !prover.is_worth_searching() || specimen.subject.shows_graph()) return std::nullopt;
  const auto judge = [&](const std::string& does, const Series& values) -> std::optional<Explanation> {
    const double residual = prover.residual(values);
    if (!prover.is_proof(residual)) return std::nullopt;
    Finding finding = prover.finding(pattern::arithmetic, does, "", residual);
    finding.advice =
        "The quantized model is sound. Write its zero points out, or use an encoding that the target supports. " +
        vendor_advice(specimen.site.name);
    return finding;
  };
  for (size_t i = 0; i < workup.weights.size(); ++i) {
    const WeightPair& pair = *workup.weights[i].pair;
    if (!pair.encoding || !pair.encoding->is_affine() || workup.weights[i].is_bias) continue;
    for (const auto& [does, read_as] : misreadings_of(*pair.encoding, fmt::format("the weight '{}'", pair.name()))) {
      std::vector<WeightCheck> weights = workup.weights;
      weights[i].honest = dequantize(quantize(pair.actual(), *pair.encoding), read_as);
      const Graph model = with_honest_weights(specimen, weights);
      std::optional<Explanation> found = judge(does, specimen.run(model));
      if (!found) continue;
      found->edited = model;
      return found;
    }
  }
  for (const std::string& input : specimen.span.inputs) {
    const Site* site = specimen.subject.find(input);
    if (site == nullptr || !site->pair->encoding || !site->pair->encoding->is_affine()) continue;
    for (const auto& [does, read_as] : misreadings_of(*site->pair->encoding, fmt::format("its input '{}'", input))) {
      const auto misread = [&](size_t, TensorMap& feeds) {
        feeds[input] = dequantize(quantize(feeds[input], *site->pair->encoding), read_as);
      };
      if (auto found = judge(does, specimen.run(workup.model, misread))) return found;
    }
  }
  return std::nullopt;
}

}  // namespace layerscope::diagnosis
