#include "diagnose/hypotheses/deployed.h"

#include "diagnose/hypotheses/cutting.h"
#include "diagnose/words/words.h"
#include "runtime/exact.h"
#include "runtime/saturation.h"
#include "tasks/scorer.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

std::vector<TensorMap> run_deployed(const Subject& subject, const std::vector<size_t>& positions) {
  std::vector<Sample> samples;
  for (const size_t position : positions) samples.push_back(subject.stage().samples[position]);
  return subject.stage().target->run_deployed(samples);
}

size_t non_finite_count(const Tensor& tensor) {
  return std::ranges::count_if(to_doubles(tensor), [](double value) { return !std::isfinite(value); });
}

// Kernels that multiply uint8 by int8 add pairs of products in 16 bits, which weights of 7 bits cannot overflow.
bool has_wide_int8_weights(const Subject& subject) {
  if (!subject.shows_graph()) return false;
  const Graph* graph = subject.info().graph.get();
  const bool integer_products =
      std::ranges::any_of(graph->nodes, [](const Node& node) { return is(node, trait::sums_integers); });
  return integer_products || std::ranges::any_of(graph->constants, [](const auto& constant) {
           return constant.second.dtype() == DType::i8 && constant.second.size() > 1 &&
                  std::ranges::any_of(constant.second.template values<int8_t>(),
                                      [](int8_t code) { return std::abs(code) > 64; });
         });
}

// The two runs of one target, against the reference and against each other.
struct RunComparison {
  OutputScore probed;
  OutputScore deployed;
  double worst_gap = 0;
  std::string worst_output;
  size_t worst_sample = 0;
  std::string non_finite;  // Says where only one of the runs has NaN or Inf.

  void add(const Subject& subject, const Observation& seen, const TensorMap& stored) {
    TensorMap left;
    TensorMap right;
    for (const auto& [name, value] : seen.target) {
      const Pair& pair = *subject.find(name)->pair;
      const auto found = stored.find(pair.target);
      if (found == stored.end() || !found->second.is_numeric()) continue;
      const Tensor plain = apply_reading(pair.reading, found->second, seen.reference.at(name).shape());
      if (plain.shape() != value.shape()) continue;
      left[name] = value;
      right[name] = plain;
      note_difference(subject, name, seen.index, value, plain);
    }
    probed.merge(subject.evidence().scorer->score(seen.reference, left));
    deployed.merge(subject.evidence().scorer->score(seen.reference, right));
  }

  void note_difference(const Subject& subject, const std::string& name, size_t sample, const Tensor& value,
                       const Tensor& plain) {
    if (!non_finite.empty()) return;
    const size_t in_probed = non_finite_count(value);
    const size_t in_plain = non_finite_count(plain);
    OutputScore gap;
    gap.merge(subject.evidence().scorer->score({{name, value}}, {{name, plain}}));
    if ((in_probed == 0) != (in_plain == 0)) {
      non_finite = fmt::format("In sample {}, the {} run has NaN or Inf in {} values of '{}', and the {} run has none.",
                               sample, in_plain > 0 ? "deployed" : "probed", in_probed + in_plain, name,
                               in_plain > 0 ? "probed" : "deployed");
    } else if (gap.share() <= worst_gap) {
      return;
    }
    worst_gap = gap.share();
    worst_output = name;
    worst_sample = sample;
  }
};

void locate_by_cutting(const Subject& subject, const Survey& survey, Finding& finding) {
  const auto worst =
      std::ranges::find(survey.outputs, static_cast<size_t>(finding.sample.value()), &Observation::index);
  const std::optional<BrokenCut> cut = find_first_broken_cut(subject, finding.tensor.value(), worst->position);
  if (!cut) return;
  const Finding place = subject.finding_at(*cut->site, cause::runtime);
  std::tie(finding.tensor, finding.node, finding.nodes) = std::tie(place.tensor, place.node, place.nodes);
  finding.evidence += fmt::format(
      " Cut off after this tensor, with nothing probed, the model is at {}, where the probed run has {}. Cut before "
      "it, it is sound.",
      decibels(cut->cut_error), decibels(cut->probed_error));
  finding.advice = fmt::format(
      "The fault is in a kernel that the provider fuses for {}. Give this layer another precision or run it on the "
      "CPU, and tell the vendor. Neither could be tried here.",
      ops_text(subject.regions().span(cut->site->name)));
}

}  // namespace

std::optional<RankedFinding> check_deployed(const Subject& subject, const Survey& survey) {
  const Graph& graph = subject.regions().graph();
  if (std::ranges::any_of(graph.nodes, [&](const Node& node) { return is_random(node, graph); })) return std::nullopt;
  const std::vector<TensorMap> stored = run_deployed(subject, survey.positions);
  RunComparison runs;
  for (size_t i = 0; i < std::min(stored.size(), survey.outputs.size()); ++i)
    runs.add(subject, survey.outputs[i], stored[i]);
  const double probed = runs.probed.share();
  const double deployed = runs.deployed.share();
  // Other kernels round some codes the other way. That makes another error of the same size, not twice the error.
  const bool worse = deployed > threshold::clearly * probed + threshold::negligible;
  const bool better = probed > threshold::one_bit * deployed + threshold::negligible;
  if (!worse && !better && runs.non_finite.empty()) return std::nullopt;

  const bool is_graph = subject.shows_graph() && !subject.info().on_provider;
  Finding finding{.cause = cause::runtime, .tensor = runs.worst_output, .stage = subject.info().name};
  finding.sample = static_cast<int64_t>(runs.worst_sample);
  finding.evidence = "The probed run is not the deployed one. ";
  if (!runs.non_finite.empty()) {
    finding.pattern = pattern::non_finite;
    finding.evidence += runs.non_finite;
  } else {
    finding.evidence += fmt::format("On {} samples the outputs {} with {}, and {} with {}.", stored.size(),
                                    deployed > 0 ? "are at " + decibels(deployed) : "are exact",
                                    is_graph ? "this machine's fused kernels" : "nothing probed",
                                    probed > 0 ? "at " + decibels(probed) : "exact",
                                    is_graph ? "the arithmetic that ONNX defines" : "every layer probed");
    if (!is_graph) finding.impact_db = share_to_db(deployed);
    if (worse && probed > 0) finding.cost_db = 10 * std::log10(deployed / probed);
  }
  if (deployed <= probed) {
    finding.advice = is_graph ? "This machine hides the error, for instance by computing float16 in float32. A device "
                                "may not: heed the other findings."
                              : "Probing creates this error, so the other findings may not hold for the deployed "
                                "model. Probe fewer layers at a time.";
  } else if (runs.non_finite.empty() && is_graph && quantizes_float16(*subject.info().graph)) {
    finding.advice =
        "ONNX Runtime's QuantizeLinear for float16 truncates on a CPU, where ONNX rounds to the nearest code. To "
        "deploy there, export the model with float32 scales and activations. The other figures here follow ONNX.";
  } else if (runs.non_finite.empty() && is_graph && has_wide_int8_weights(subject) && integer_kernels_saturate()) {
    finding.advice =
        "Fused uint8 x int8 kernels saturate on x86 CPUs without VNNI. To deploy on one, use 7-bit weights "
        "(reduce_range) or uint8 weights. Other processors are not affected.";
  } else {
    finding.advice =
        "The fault is in a fused or optimised kernel, which probing turns off. Lower the optimisation level, or probe "
        "a few layers at a time to see which probe makes it go.";
  }
  if (deployed > probed && subject.info().on_provider) locate_by_cutting(subject, survey, finding);
  if (deployed > probed) return RankedFinding{finding, deployed - probed};
  // What a device's probes create comes before all else. What this machine hides in a graph is still there on a device.
  return RankedFinding{finding, is_graph ? 0 : std::numeric_limits<double>::max()};
}

}  // namespace layerscope::diagnosis
