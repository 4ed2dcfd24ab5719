#include "diagnose/hypotheses/application.h"

#include <algorithm>
#include <array>

#include "diagnose/hypotheses/proof.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

Finding at_input(const Finding& finding, const std::string& input) {
  return {.cause = cause::input,
          .tensor = input,
          .stage = finding.stage,
          .evidence = finding.evidence,
          .pattern = finding.pattern,
          .proof = finding.proof};
}

// The first item as it is, and the others filled from `fill`, which gets the element of the first item.
Tensor first_item_only(const Tensor& values, const std::function<float(float)>& fill) {
  const size_t item = values.size() / values.shape()[0];
  size_t i = 0;
  return mapped(values, [&](float value) { return i++ < item ? value : fill(values.values<float>()[(i - 1) % item]); });
}

const char* const swap_advice =
    "Find the outputs by name and not by position, or swap them in your program. No layer is to blame.";

}  // namespace

std::optional<Explanation> find_partial_batch(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const Shape& shape = specimen.target[0].shape();
  const TensorMap& fed = specimen.observations[0]->fed;
  const auto input = std::ranges::find_if(fed, [&](const auto& entry) {
    return shape.size() > 1 && shape[0] > 1 && !entry.second.shape().empty() && entry.second.shape()[0] == shape[0];
  });
  if (input == fed.end() || !workup.has_excess || specimen.subject.shows_graph()) return std::nullopt;
  const Prover prover(workup);
  const float last = specimen.target[0].values<float>().back();
  const std::array<std::pair<std::string, std::function<float(float)>>, 2> fills = {{
      {fmt::format("leaves the rest at {}", number(last)), [last](float) { return last; }},
      {"repeats it for the rest", [](float first) { return first; }},
  }};
  for (const auto& [words, fill] : fills) {
    Series values;
    for (const Tensor& sample : workup.weighted) values.push_back(first_item_only(sample, fill));
    if (!prover.is_proof(prover.residual(values))) continue;
    const std::string does = fmt::format("computes only the first of the {} items of the batch, and {}, from '{}' on",
                                         shape[0], words, specimen.site.name);
    Finding finding = at_input(prover.finding(pattern::batch, does, "", prover.residual(values)), input->first);
    finding.advice = "Build and call the engine with this batch size, or run one item at a time.";
    return finding;
  }
  return std::nullopt;
}

std::optional<Explanation> find_swapped_outputs(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const Graph& graph = specimen.subject.regions().graph();
  if (!workup.has_excess || !graph.is_output(specimen.site.name)) return std::nullopt;
  const Prover prover(workup);
  for (const ValueInfo& other : graph.outputs) {
    Series values;
    for (size_t i = 0; i < specimen.target.size(); ++i) {
      const Tensor& value = specimen.observations[i]->reference.at(other.name);
      if (value.is_numeric() && value.shape() == specimen.target[i].shape())
        values.push_back(specimen.judged(value, i));
    }
    // The other output comes with all the model's rounding, not just this layer's.
    if (other.name == specimen.site.name || values.size() < specimen.target.size() ||
        threshold::explains * prover.residual(values) > std::min(prover.residual(specimen.reference), energy(values))) {
      continue;
    }
    Finding finding = prover.finding(
        pattern::swapped, fmt::format("has swapped its outputs: this one holds the values of '{}'", other.name), "",
        prover.residual(values));
    finding.advice = swap_advice;
    return finding;
  }
  return std::nullopt;
}

std::optional<Explanation> find_sample_order(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const Subject& subject = specimen.subject;
  const std::vector<std::string> inputs =
      specimen.site.node == nullptr ? std::vector{specimen.site.name} : specimen.span.inputs;
  const auto is_given = [&](const std::string& name) { return subject.regions().graph().find_input(name) != nullptr; };
  if (!workup.has_excess || subject.info().takes_inputs || !subject.evidence().state.empty() || inputs.empty() ||
      !std::ranges::all_of(inputs, is_given))
    return std::nullopt;
  const Prover prover(workup);
  const size_t sample = prover.telling_sample();
  const size_t index = specimen.observations[sample]->index;
  const double before = prover.residual(workup.weighted[sample], sample);
  std::optional<Session> session;
  if (specimen.site.node != nullptr) session.emplace(workup.model);
  for (const Sample& other : subject.evidence().samples) {
    const Tensor value = session ? session->run(other.inputs).at(specimen.site.name) : other.inputs.at(inputs[0]);
    if (other.index == index || value.shape() != specimen.target[sample].shape()) continue;
    const double residual =
        prover.residual(specimen.judged(value, sample), sample) / before * prover.residual(workup.weighted);
    if (!prover.is_proof(residual)) continue;
    const std::string does = fmt::format(
        "has its samples in another order: what stands as sample {} was computed from sample {}", index, other.index);
    Finding finding = at_input(prover.finding(pattern::swapped, does, "", residual), inputs[0]);
    finding.advice =
        "Give both sides the same samples in the same order. Look for shuffling, or for names that sort as 1, 10, 2.";
    return finding;
  }
  return std::nullopt;
}

std::vector<Finding> check_output_names(const Subject& subject) {
  const Regions& regions = subject.regions();
  std::vector<Finding> findings;
  for (const Site& site : subject.sites()) {
    const std::string output = site.pair->named_after.value_or("");
    if (!regions.graph().is_output(output)) continue;
    Finding finding{.cause = cause::mismatch, .tensor = output, .stage = subject.info().name};
    const Span rest = regions.span(output);
    if (regions.graph().is_output(site.name) && findings.empty()) {
      finding.pattern = pattern::swapped;
      finding.evidence = fmt::format("The target's outputs are swapped: its '{}' holds the values of '{}'.",
                                     site.pair->target, site.name);
      finding.advice = swap_advice;
    } else if (subject.find(output) == nullptr && rest.inputs == std::vector{site.name} &&
               std::ranges::any_of(rest.nodes, [](const Node* node) { return !moves_codes(*node); })) {
      finding.pattern = pattern::other_operator;
      finding.node = rest.nodes.back()->name;
      finding.evidence = fmt::format("The target ends early: its output holds the values of '{}', without {} after it.",
                                     site.name, ops_text(rest));
      finding.advice = fmt::format("Apply {} in your program, or convert the model with it.", ops_text(rest));
    } else {
      continue;
    }
    finding.proof =
        Proof{.edit = fmt::format("take '{}' for '{}'", site.name, output), .after_db = site.figures->sqnr_db};
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace layerscope::diagnosis
