#include "engine/rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "model/channels.h"
#include "model/operators.h"
#include "model/topology.h"
#include "stats/pair_stats.h"

namespace layerscope {
namespace {

void set_figures(TensorRow& row, const Figures& figures) {
  static_cast<Figures&>(row) = figures;
  row.status = figures.identical() ? Status::identical : Status::compared;
  if (figures.shape_mismatches > 0) {
    row.status = Status::not_comparable;
    row.reason = "the two sides differ in shape in " + count_of(figures.shape_mismatches, "sample");
  } else if (figures.samples == 0) {
    row.status = Status::not_comparable;
    row.reason = "the target gave no numbers for it";
  }
}

void set_pair(TensorRow& row, const Pair& pair, const Figures& figures, int64_t samples) {
  set_figures(row, figures);
  row.flags.insert(row.flags.end(), pair.flags.begin(), pair.flags.end());
  if (figures.samples + figures.shape_mismatches < samples) row.flags.emplace_back(Flag::missing_samples);
  if (row.dtype == DType::string) row.reference_range = row.target_range = std::nullopt;
  row.target = pair.target;
  row.paired_by = pair.paired_by;
  row.confidence = pair.confidence;
  row.inferences = pair.inferences;
  row.permutation = pair.reading.permutation;
  row.encoding = pair.encoding;
}

// Where the values decide a tensor's size, the two sides may honestly differ in it.
NameSet sized_by_values(const Graph& graph) {
  NameSet sized;
  for (const Node& node : graph.nodes) {
    const auto is_sized = [&](const std::string& name) { return sized.contains(name); };
    if (is(node, trait::selects) || nested_node_count(node) > 0 || std::ranges::any_of(node.inputs, is_sized))
      sized.insert(node.outputs.begin(), node.outputs.end());
  }
  return sized;
}

void count_row(const TensorRow& row, Coverage& coverage) {
  coverage.tensors += 1;
  if (row.status == Status::fused) {
    coverage.fused += 1;
  } else if (row.status == Status::unpaired) {
    coverage.unpaired += 1;
  } else {
    (row.status == Status::not_comparable ? coverage.not_comparable : coverage.compared) += 1;
  }
}

// The outputs' SQNR, if any has one and none is lost. Second: all are identical.
std::pair<Figure, bool> outputs_sqnr(const Graph& reference, const Scorer& scorer, const FiguresByName& figures) {
  OutputScore score;
  bool identical = true;
  bool has_sqnr = false;
  for (const ValueInfo& output : reference.outputs) {
    if (!figures.contains(output.name)) continue;
    const Figures& of = figures.at(output.name);
    if (of.non_finite_mismatches > 0) return {};
    if (scorer.judges(output.name)) score.outputs[output.name] = OutputSums::of(of);
    identical = identical && of.identical();
    has_sqnr = has_sqnr || of.sqnr_db || of.finite_sqnr_db;
  }
  const auto is_compared = [&](const ValueInfo& output) { return figures.contains(output.name); };
  return {has_sqnr ? share_to_db(score.share()) : std::nullopt,
          identical && std::ranges::any_of(reference.outputs, is_compared)};
}

}  // namespace

void add_tensor_rows(const Job& job, const ValueInfos& values, const Alignment& alignment, const FiguresByName& figures,
                     Result& result) {
  const Graph& reference = *job.reference;
  const Topology topology(reference);
  std::unordered_map<std::string, const Pair*> pairs;
  for (const Pair& pair : alignment.pairs) pairs[pair.reference] = &pair;
  const NameSet may_differ_in_size = sized_by_values(reference);
  const auto make_row = [&](const std::string& name) {
    TensorRow row;
    row.name = name;
    if (const Node* node = topology.producer(name)) {
      row.node = node->label();
      row.op = node->op;
    }
    if (const auto value = values.find(name); value != values.end() && value->second.dtype != DType::undefined) {
      row.dtype = value->second.dtype;
      row.shape = value->second.shape;
    }
    if (pairs.contains(name) && figures.contains(name)) {
      set_pair(row, *pairs.at(name), figures.at(name), result.samples);
      if (row.shape_mismatches > 0 && !may_differ_in_size.contains(name) && !row.has(Flag::missing_samples))
        row.flags.push_back(Flag::missing_samples);
      return row;
    }
    Absence absence{Status::unpaired,
                    result.samples == 0 ? "the target has no values" : "no tensor of the target matches it"};
    if (topology.is_constant(name)) absence = {Status::fused, "a constant; see the weights"};
    if (alignment.absent.contains(name)) absence = alignment.absent.at(name);
    row.status = absence.status;
    row.reason = absence.reason;
    return row;
  };
  for (const ValueInfo& input : reference.inputs) result.inputs.push_back(make_row(input.name));
  for (const ValueInfo& output : reference.outputs) result.outputs.push_back(make_row(output.name));
  Coverage& coverage = result.coverage;
  for (const Node& node : reference.nodes) {
    coverage.unexamined_nodes += static_cast<int64_t>(nested_node_count(node));
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      result.tensors.push_back(make_row(name));
      if (!topology.is_constant(name) && job.selects(name, &node)) count_row(result.tensors.back(), coverage);
    }
  }
  set_share(coverage);
}

void set_share(Coverage& coverage) {
  if (coverage.tensors > coverage.fused)
    coverage.share = static_cast<double>(coverage.compared) / static_cast<double>(coverage.tensors - coverage.fused);
}

std::vector<TensorRow> weight_rows(const Graph& reference, const std::vector<WeightPair>& weights) {
  std::unordered_map<std::string, const Node*> nodes;
  for (const Node& node : reference.nodes) nodes[node.name] = &node;
  std::vector<TensorRow> rows(weights.size());
  for_each_weight(weights, [&](size_t index) {
    const WeightPair& weight = weights[index];
    const Tensor actual = weight.actual();
    const Node& node = *nodes.at(weight.node);
    StatsPlan plan{.encoding = weight.encoding};
    if (weight.expected.shape().size() >= 2) {
      plan.channel_axis = weight_axis(node, weight.slot, weight.expected.shape()).value_or(0);
      const std::optional<ValueRange> range = compare(weight.expected, actual).reference_range;
      if (range && range->max > range->min) plan.plot_range = range;
    }
    TensorRow& row = rows[index];
    set_figures(row, compare(weight.expected, actual, plan));
    row.name = weight.reference.empty() ? node.name + " (folded bias)" : weight.reference;
    row.node = node.label();
    row.op = node.op;
    row.target = weight.target;
    row.paired_by = PairedBy::structure;
    row.dtype = DType::f32;
    row.shape = weight.expected.shape();
    // A scale for every block would be a large part of the result, and says little there.
    if (weight.encoding && weight.encoding->block_size == 0) row.encoding = weight.encoding;
    if (!weight.folded.empty()) row.inferences.push_back("compared with " + list_some(weight.folded) + " folded in");
  });
  return rows;
}

Stage summarize_stage(const TargetInfo& target, const Graph& reference, const Scorer& scorer,
                      const FiguresByName& figures, const FiguresByName* previous) {
  const FiguresByName& before = previous != nullptr ? *previous : figures;
  Stage stage{.name = target.name, .kind = target.kind};
  std::tie(stage.sqnr_db, stage.identical) = outputs_sqnr(reference, scorer, figures);
  std::tie(stage.previous_sqnr_db, stage.previous_identical) = outputs_sqnr(reference, scorer, before);
  const auto sqnr_in = [](const FiguresByName& map, const std::string& name) {
    return map.contains(name) ? map.at(name).sqnr_db : std::nullopt;
  };
  for (const ValueInfo& output : reference.outputs) {
    stage.outputs.push_back({output.name, sqnr_in(figures, output.name), sqnr_in(before, output.name)});
  }
  return stage;
}

}  // namespace layerscope
