#include "diagnose/hypotheses/computation.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "diagnose/hypotheses/proof.h"
#include "diagnose/words/mismatch.h"
#include "diagnose/words/words.h"
#include "formats/onnx/onnx_file.h"
#include "formats/onnx/schemas.h"
#include "model/edits.h"
#include "runtime/exact.h"
#include "stats/least_squares.h"

namespace layerscope::diagnosis {
namespace {

struct NodeVariant {
  std::string node;
  Variant variant;
};

// A graph's own attributes first, and the likeliest kinds for all nodes before the rarer ones.
std::vector<NodeVariant> list_variants(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const Subject& subject = specimen.subject;
  std::array<std::vector<NodeVariant>, 4> by_kind;
  for (const Node& node : workup.model.nodes) {
    if (is_synthetic(node.name)) continue;
    const TensorMap& values = specimen.observations[0]->reference;
    const NodeContext context{workup.model, attribute_specs(node, workup.model.opset()),
                              values.contains(node.input(0)) ? std::ssize(values.at(node.input(0)).shape()) : 0};
    const auto& partners = subject.stage().alignment->nodes;
    if (subject.shows_graph() && partners.contains(node.name)) {
      if (auto stated = with_attributes_of(node_named(*subject.info().graph, partners.at(node.name)), node, context))
        by_kind[0].push_back({node.name, *stated});
    }
    size_t kind = 1;
    for (const auto family : {attribute_variants, operator_variants, border_variants}) {
      for (Variant& variant : family(node, context)) by_kind[kind].push_back({node.name, std::move(variant)});
      ++kind;
    }
  }
  std::vector<NodeVariant> all;
  for (std::vector<NodeVariant>& kind : by_kind) std::ranges::move(kind, std::back_inserter(all));
  return all;
}

const char* pattern_of(Variant::Kind kind) {
  if (kind == Variant::Kind::attribute) return pattern::attribute;
  if (kind == Variant::Kind::gain) return pattern::gain;
  if (kind == Variant::Kind::missing_clamp) return pattern::missing_relu;
  return kind == Variant::Kind::border ? pattern::border : pattern::other_operator;
}

class VariantSearch {
 public:
  explicit VariantSearch(const Workup& workup) : workup_(workup), specimen_(workup.specimen), prover_(workup) {}

  std::optional<Explanation> run(bool with_numbers) {
    // Too many edits give one value everywhere.
    const Interval seen = extent(specimen_.target);
    if (!prover_.is_worth_searching() || seen.low == seen.high) return std::nullopt;
    std::optional<Explanation> best;
    bool leans_on_range = false;

    double least = std::numeric_limits<double>::infinity();
    for (const NodeVariant& candidate : list_variants(workup_)) {
      if (candidate.variant.starts.empty() == with_numbers) continue;
      failure_of([&] {
        const std::optional<double> number = with_numbers ? fit_number(candidate) : std::optional(0.0);
        if (!number || !prover_.is_promising(screen(candidate, *number))) return;
        Graph graph = edited(candidate, *number);
        const Series values = specimen_.run(graph);
        const double residual = prover_.residual(values);

        if (!prover_.is_proof(residual) || residual >= threshold::simpler_wins * least) return;
        least = residual;
        best = describe(candidate, with_numbers ? number : std::nullopt, residual);
        best->edited = std::move(graph);
        leans_on_range = !workup_.rounding.declared && !prover_.is_proof(distance(values, specimen_.target));
      });
    }
    // A range that was read off the values is a fitted number in disguise, so a stated one is the better account.
    const std::optional<Explanation> stated = leans_on_range && !with_numbers ? run(true) : std::nullopt;
    return stated ? stated : best;
  }

 private:
  Graph edited(const NodeVariant& candidate, double number) {
    const int64_t opset = std::max(candidate.variant.least_opset, workup_.model.opset());
    if (!by_opset_.contains(opset))
      by_opset_[opset] = opset > workup_.model.opset() ? convert_opset(workup_.model, opset) : workup_.model;
    Graph graph = by_opset_.at(opset);
    // The edit holds on to its node while it appends others.
    graph.nodes.reserve(graph.nodes.size() + 2);
    candidate.variant.edit(graph, node_named(graph, candidate.node), number);
    sort_nodes(graph);
    return graph;
  }

  // On the telling sample alone.
  Tensor result_of(const NodeVariant& candidate, double number) {
    throw_if_cancelled();
    replayed_nodes_ += workup_.model.nodes.size();
    if (replayed_nodes_ > threshold::most_replayed_nodes) fail("the search has used its time");
    const size_t sample = prover_.telling_sample();
    return specimen_.judged(Session(edited(candidate, number)).run(specimen_.feeds[sample]).at(specimen_.site.name),
                            sample);
  }

  double screen(const NodeVariant& candidate, double number) {
    return prover_.residual(result_of(candidate, number), prover_.telling_sample());
  }

  // Gauss-Newton from the best start. It gives up at once on a number that does not matter.
  std::optional<double> fit_number(const NodeVariant& candidate) {
    constexpr int most_steps = 5;
    const size_t sample = prover_.telling_sample();
    if (specimen_.target[sample].size() < threshold::values_for_a_channel) return std::nullopt;
    std::vector<std::pair<double, double>> tried;
    for (const double start : candidate.variant.starts) tried.emplace_back(screen(candidate, start), start);
    auto [least, number] = std::ranges::min(tried);
    for (int step = 0; step < most_steps; ++step) {
      const double nudge = number != 0 ? number / 16 : 1e-2;
      const Series here = clamped({result_of(candidate, number)}, workup_.rounding.held);
      std::vector<double> slope;
      std::vector<double> wanted;
      for_each_pair(clamped({result_of(candidate, number + nudge)}, workup_.rounding.held), here,
                    [&](double a, double b) { slope.push_back(a - b); });
      for_each_pair({specimen_.target[sample]}, here, [&](double a, double b) { wanted.push_back(a - b); });
      const double next = number + nudge * least_squares({slope}, wanted)[0];
      const double residual = std::isfinite(next) ? screen(candidate, next) : least;
      const bool settled = residual > threshold::simpler_wins * least;
      if (residual < least) std::tie(least, number) = std::pair(residual, next);
      if (settled) break;
    }
    if (!prover_.is_promising(least)) return std::nullopt;
    // People choose round numbers.
    for (const int digits : {1, 2, 3}) {
      const double round = parse_double(fmt::format("{:.{}g}", number, digits)).value_or(number);
      if (threshold::simpler_wins * screen(candidate, round) <= least) return round;
    }
    return number;
  }

  // Integer kernels that forget the zero point fill with code 0.
  std::string remark_on_padding(const NodeVariant& candidate, double number) const {
    const Site* input = specimen_.subject.find(node_named(workup_.model, candidate.node).input(0));
    const std::optional<Encoding> encoding = input != nullptr ? input->pair->encoding : std::nullopt;
    if (candidate.variant.kind != Variant::Kind::border || !encoding || !encoding->is_per_tensor()) return {};
    const double code = number / encoding->scale[0] + static_cast<double>(encoding->zero_point_at(0));
    return std::abs(code) < threshold::few_levels ? ", which is code 0 and not the zero point" : "";
  }

  Finding describe(const NodeVariant& candidate, std::optional<double> fitted, double residual) const {
    const Variant& variant = candidate.variant;
    const std::string does =
        fitted ? fmt::format("{} {}{}", variant.does, number(*fitted), remark_on_padding(candidate, *fitted))
               : variant.does;
    Finding finding = prover_.finding(pattern_of(variant.kind), does, variant.asked, residual);
    finding.node = candidate.node;
    if (variant.kind == Variant::Kind::gain) finding.gain = fitted;
    finding.evidence += extra_steps_remark(specimen_);

    finding.advice =
        specimen_.subject.shows_graph()
            ? "The converted file says so itself: look for the converter's option that rewrites this operator, or "
              "train the model that way. More bits will not help."
            : "Train and export the model the way that the target computes it, or run this layer on the CPU. " +
                  vendor_advice(specimen_.site.name);
    return finding;
  }

  const Workup& workup_;
  const Specimen& specimen_;
  const Prover prover_;
  std::map<int64_t, Graph> by_opset_;
  size_t replayed_nodes_ = 0;
};

// Between the two nearest of the sorted points.
float interpolate(const std::vector<std::pair<float, float>>& points, float x) {
  const auto after = std::ranges::lower_bound(points, x, {}, &std::pair<float, float>::first);
  if (after == points.begin() || after == points.end())
    return after == points.end() ? points.back().second : after->second;
  const auto& [x0, y0] = *std::prev(after);
  return y0 + (after->second - y0) * (x - x0) / (after->first - x0);
}

}  // namespace

std::optional<Explanation> find_other_computation(const Workup& workup) { return VariantSearch(workup).run(false); }

std::optional<Explanation> find_other_number(const Workup& workup) { return VariantSearch(workup).run(true); }

std::optional<Explanation> find_table(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const Span& span = specimen.span;
  const auto is_of_each_element = [&](const Node* node) {
    return is(node, trait::pointwise) && std::ranges::all_of(node->inputs, [&](const std::string& input) {
             return specimen.model.find_constant(input) == nullptr || specimen.model.find_constant(input)->size() == 1;
           });
  };
  const auto is_curved = [](const Node* node) { return !is(node, trait::arithmetic | trait::clamps); };
  if (span.inputs.size() != 1 || !std::ranges::all_of(span.nodes, is_of_each_element) ||
      std::ranges::none_of(span.nodes, is_curved))
    return std::nullopt;
  Series inputs;
  for (const TensorMap& feeds : specimen.feeds) inputs.push_back(feeds.at(span.inputs[0]));
  const Prover prover(workup);
  if (inputs[0].dtype() != DType::f32 || value_count(inputs) != value_count(specimen.target) ||
      value_count(inputs) < threshold::values_for_a_guess || !prover.is_worth_searching()) {
    return std::nullopt;
  }
  // Each element is predicted from the half that it is not in.
  std::array<std::vector<std::pair<float, float>>, 2> halves;
  size_t index = 0;
  for_each_pair(inputs, specimen.target,
                [&](float x, float y) { halves[index++ % 2].emplace_back(std::isnan(x) ? 0 : x, y); });
  for (auto& half : halves) std::ranges::sort(half);
  index = 0;
  const Series predicted = mapped(inputs, [&](float x) { return interpolate(halves[++index % 2], x); });
  const double residual = prover.residual(predicted);
  const double before = prover.residual(workup.weighted);
  if (!prover.is_proof(residual) && residual > before / threshold::fit_floor) return std::nullopt;

  const size_t sample = prover.telling_sample();
  const auto due = workup.weighted[sample].values<float>();
  const auto found = specimen.target[sample].values<float>();
  size_t worst = 0;
  for (size_t i = 0; i < due.size(); ++i)
    worst = std::abs(found[i] - due[i]) > std::abs(found[worst] - due[worst]) ? i : worst;
  const bool is_near = before < energy(workup.weighted) / threshold::explains;
  Finding finding = prover.finding(
      is_near ? pattern::approximation : pattern::other_operator,
      fmt::format(
          "{} {}: for {} it gives {}, where {} is due",
          is_near ? "approximates, as by a table or straight pieces," : "computes another function of each value than",
          ops_text(span), number(inputs[sample].values<float>()[worst]), number(found[worst]), number(due[worst])),
      "", residual);
  finding.advice =
      "Look for an exact or finer variant of this function in the toolchain, or train the model with the target's. " +
      vendor_advice(specimen.site.name);
  return finding;
}

}  // namespace layerscope::diagnosis
