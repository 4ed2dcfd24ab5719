#include "diagnose/hypotheses/mismatch.h"

#include "base/error.h"
#include "diagnose/hypotheses/inputs.h"
#include "diagnose/hypotheses/proof.h"
#include "diagnose/words/mismatch.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

// Tries the region with one operand of an elementwise node replaced by another tensor that the target held earlier.
std::optional<Match> match_wrong_operand(const Specimen& specimen) {
  constexpr size_t most_tries = 8;
  const Observation& first = *specimen.observations[0];
  std::optional<Match> best;
  size_t tries = 0;
  for (size_t n = 0; n < specimen.model.nodes.size(); ++n) {
    const Node& node = specimen.model.nodes[n];
    for (size_t slot = 0; slot < node.inputs.size() && is(node, trait::arithmetic); ++slot) {
      const auto operand = specimen.feeds[0].find(node.inputs[slot]);
      if (operand == specimen.feeds[0].end() || operand->second.dtype() != DType::f32) continue;
      for (const Site* other = &specimen.site; other-- != specimen.subject.sites().data() && tries < most_tries;) {
        const Tensor* value = first.target_view(other->name);
        if (other->name == operand->first || value == nullptr || value->shape() != operand->second.shape()) continue;
        ++tries;
        Graph variant = specimen.model;
        variant.nodes[n].inputs[slot] = NameMaker(variant).fresh("other");
        variant.inputs.push_back({.name = variant.nodes[n].inputs[slot], .dtype = DType::f32});
        failure_of([&] {
          const Series result = specimen.run(variant, [&](size_t sample, TensorMap& feeds) {
            const Tensor* held = specimen.observations[sample]->target_view(other->name);
            if (held == nullptr) fail("the target lacks '{}' in one sample", other->name);
            feeds[variant.inputs.back().name] = *held;
          });
          const double residual = distance(clamped(result, extent(specimen.target)), specimen.target);
          if (best && best->residual <= residual) return;
          best = Match{.pattern = pattern::wrong_operand,
                       .words = fmt::format("what comes out if the {} reads '{}' in place of '{}'", node.op,
                                            other->name, operand->first),
                       .residual = residual};
        });
      }
    }
  }
  return best;
}

// The simplest change that takes `weighted` to the target's values and leaves at most `allowed` of energy.
// `beyond_doubt` says that no unseen rounding could be this large; only then are the flexible changes tried.
std::optional<Match> find_match(const Specimen& specimen, const Series& weighted, double allowed, bool beyond_doubt) {
  const Series& found = specimen.target;
  const Interval seen = extent(found);
  const Interval due = extent(weighted);
  if (seen.low == seen.high && (due.low < due.high || seen.low == 0 || due.low == 0)) {
    return Match{.pattern = pattern::constant,
                 .words = fmt::format("all {}, where values in {} are due", seen.low == 0 ? "zeros" : number(seen.low),
                                      range_text(due.low, due.high))};
  }
  const auto fits = [&](const std::optional<Match>& match) { return match && match->residual <= allowed; };

  if (value_count(found) > (beyond_doubt ? threshold::values_for_a_line : threshold::values_for_a_fit)) {
    Match line = match_gain(weighted, found);
    // The line ignores what a Relu hid, so with a gain of 1 it fits a missing Relu too.
    if (auto relu = match_missing_relu(weighted, found);
        fits(relu) && relu->residual <= threshold::clearly * line.residual)
      return relu;
    if (fits(line)) return line;
  }
  if (auto shift = match_shift(weighted, found); fits(shift)) return shift;
  std::vector<int64_t> axes{1};
  if (found[0].shape().size() > 2) axes.push_back(std::ssize(found[0].shape()) - 1);
  for (const int64_t axis : axes) {
    if (auto gains = match_channel_gains(weighted, found, axis); fits(gains))
      return beyond_doubt ? gains : std::nullopt;
    if (auto order = match_channel_order(weighted, found, axis); fits(order)) return order;
  }
  if (auto operand = match_wrong_operand(specimen); fits(operand)) return operand;
  return std::nullopt;
}

}  // namespace

std::optional<Finding> find_wrong_encoding(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const Rounding& rounding = workup.rounding;
  const Series& weighted = workup.weighted;
  const Pair& pair = *specimen.site.pair;
  if (pair.encoding && pair.read_back && pair.encoding->is_per_tensor() && pair.read_back->is_per_tensor()) {
    const Encoding& made = *pair.encoding;
    const Encoding& read = *pair.read_back;
    const double gain = read.scale[0] / made.scale[0];
    const bool scaled = std::abs(gain - 1) * rounding.levels() > 1;  // By more than a step at the range's end.
    if (scaled || made.zero_point_at(0) != read.zero_point_at(0)) {
      Finding finding = specimen.finding(cause::mismatch, scaled ? pattern::gain : pattern::offset);
      finding.gain = gain;
      finding.offset = static_cast<double>(made.zero_point_at(0) - read.zero_point_at(0)) * read.scale[0];
      finding.evidence = fmt::format(
          "Its codes are made with scale {} and zero point {}, but read with scale {} and zero point {}: a gain of {} "
          "and an offset of {}.",
          number(made.scale[0]), made.zero_point_at(0), number(read.scale[0]), read.zero_point_at(0), number(gain),
          number(*finding.offset));
      finding.advice = specimen.subject.info().stored_tensors.empty()
                           ? "Give its QuantizeLinear and DequantizeLinear the same scale and zero point."
                           : "This operator copies its input's codes. Convert again, with another converter or version "
                             "if need be, so that its output gets the input's scale and zero point.";
      finding.advice += " More bits will not help.";
      return finding;
    }
  }
  if (!rounding.declared || !rounding.declared->is_per_tensor() || !rounding.seen_step) return std::nullopt;
  // Values that were coarse already, as after a MaxPool of coarse values, prove nothing.
  // A Clip's bounds need not lie on the grid, so they are left out.
  const Interval kept = specimen.site.kept;
  const std::optional<double> due = estimate_step(
      mapped(rounding.apply(specimen, weighted), [&](float v) { return v == kept.low || v == kept.high ? 0 : v; }));
  const double seen = *rounding.seen_step;
  const Interval range = extent(specimen.target);
  if (!due || seen < threshold::coarser_grid * std::max(*due, rounding.step) ||
      range.high - range.low < threshold::few_levels * seen)
    return std::nullopt;
  if (distance(clamped(weighted, rounding.held), specimen.target) >
      square(seen) * static_cast<double>(value_count(weighted))) {
    return std::nullopt;  // Something larger is wrong.
  }
  Finding finding = specimen.finding(cause::mismatch, pattern::wrong_step);
  finding.evidence =
      fmt::format("Its scale is declared as {}, but its values lie {} apart: it was rounded with {} times that scale.",
                  number(rounding.step), number(seen), number(seen / rounding.step));
  finding.advice = "Find out why the target ignores this tensor's encoding. " + vendor_advice(specimen.site.name);
  return finding;
}

std::optional<Finding> find_pattern(const Workup& workup) {
  if (!workup.is_unexplained()) return std::nullopt;
  const bool beyond_doubt = workup.is_beyond_doubt() && !workup.may_be_hidden_quantization();
  const std::optional<Match> match =
      find_match(workup.specimen, workup.weighted, workup.allowed_residual(), beyond_doubt);
  if (auto finding = find_input_slip(workup, match)) return finding;
  const Prover prover(workup);
  if (!match || !prover.is_proof(match->residual) || (workup.has_fitted_scale() && !workup.is_unrelated()))
    return std::nullopt;
  Finding finding = explain_mismatch(workup, match);
  finding.proof = prover.proof("its values are " + match->words, match->residual);
  return finding;
}

std::optional<Finding> find_mismatch(const Workup& workup) {
  if (!workup.is_unexplained() || (workup.has_fitted_scale() && !workup.is_unrelated())) return std::nullopt;
  const Specimen& specimen = workup.specimen;
  const bool has_body =
      std::ranges::any_of(specimen.span.nodes, [](const Node* node) { return nested_node_count(*node) > 0; });
  const bool may_be_narrow = workup.rounding.step > 0 && workup.weights.empty() && workup.unseen.weights &&
                             workup.split.excess <= threshold::four_bits * workup.unseen_noise() &&
                             !workup.is_unrelated();
  const bool certain = workup.is_beyond_doubt() && !has_body && !may_be_narrow && !workup.may_be_hidden_quantization();
  if (!certain && std::ranges::all_of(workup.weights, &WeightCheck::faithful)) return std::nullopt;
  return explain_mismatch(workup, std::nullopt);
}

}  // namespace layerscope::diagnosis
