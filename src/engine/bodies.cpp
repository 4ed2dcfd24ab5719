#include "engine/bodies.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "base/attempt.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/rows.h"
#include "model/edits.h"
#include "model/topology.h"
#include "runtime/body_passes.h"
#include "runtime/session.h"
#include "runtime/steady_branches.h"

namespace layerscope {
namespace {

using Renaming = std::unordered_map<std::string, std::string>;

// Bodies often use the same names, so those of their tensors and nodes begin with their place.
std::string prefix_of(const BodyPlace& place) { return place.node + "/" + place.attribute + "/"; }

// `renamed` holds the names that are settled already. Returns it with the others.
Renaming add_prefix(Graph& model, const Graph& body, const std::string& prefix, Renaming renamed) {
  NameSet taken;
  for (const auto& [from, to] : renamed) taken.insert(to);
  const auto rename = [&](const std::string& name) {
    if (name.empty() || renamed.contains(name) || name.starts_with(prefix)) return;
    std::string& wanted = renamed[name] = prefix + name;
    while (!taken.insert(wanted).second) wanted += "_";
  };
  for (const ValueInfo& input : body.inputs) rename(input.name);
  for (Node& node : model.nodes) {
    std::ranges::for_each(node.outputs, rename);
    if (!node.name.starts_with(prefix)) node.name = prefix + node.name;
    node.name_in_file.reset();
  }
  rename_tensors(model, renamed);
  return renamed;
}

class BodyComparison {
 public:
  BodyComparison(const Job& job, const TargetInfo& target, const Alignment& alignment, BodyPlace place)
      : job_(job),
        target_(target),
        alignment_(alignment),
        place_(std::move(place)),
        body_(body_at(*job.reference, place_)) {}

  // Empty if no sample passes through it.
  std::optional<Result> run(size_t sample_count) {
    const BodyPlace theirs = target_place();
    passes_ = std::make_shared<BodyPasses>(
        follow_into_body(*job_.reference, place_, *job_.samples, sample_count, job_.state));
    if (passes_->passes.empty()) return std::nullopt;
    const Renaming renamed = add_prefix(passes_->model, body_, prefix_of(place_), {});
    for (BodyPass& pass : passes_->passes) {
      for (auto& [name, value] : std::exchange(pass.inputs, {}))
        pass.inputs[renamed.contains(name) ? renamed.at(name) : name] = value;
    }
    DiagnoseOptions options = job_.diagnosis;
    std::erase_if(options.reproduce, [&](const std::string& name) { return !name.starts_with(prefix_of(place_)); });
    Progress silent;
    return run_job({.reference = std::make_shared<const Graph>(as_the_passes_run(passes_->model)),
                    .targets = {job_.graph_target(as_the_passes_run(target_model(theirs, renamed)), target_.name)},
                    .samples = passes_,
                    .include = job_.include,
                    .exclude = job_.exclude,
                    .tasks = {.previews = job_.tasks.previews},
                    .diagnose = job_.diagnose,
                    .timing = false,
                    .diagnosis = options,
                    .output_folder = job_.output_folder,
                    .progress = &silent,
                    .graph_target = job_.graph_target});
  }

  void add_rows(Result& inner, Result& result) const {
    for (TensorRow& row : inner.tensors) {
      speak_of_samples(row);
      row.impact_db.reset();
      row.inferences.push_back("the error of single passes, each on the reference's inputs to the body");
      result.tensors.push_back(std::move(row));
    }
    std::ranges::move(inner.weights, std::back_inserter(result.weights));
    for (const Rewrite& rewrite : inner.rewrites) {
      const auto known = std::ranges::find_if(result.rewrites, [&](const Rewrite& other) {
        return other.kind == rewrite.kind && other.stage == rewrite.stage;
      });
      if (known == result.rewrites.end()) {
        result.rewrites.push_back(rewrite);
      } else {
        known->tensors.insert(known->tensors.end(), rewrite.tensors.begin(), rewrite.tensors.end());
      }
    }
    std::ranges::move(inner.unpaired_targets, std::back_inserter(result.unpaired_targets));
    std::ranges::move(inner.graph.nodes, std::back_inserter(result.graph.nodes));
    result.graph.constants.merge(inner.graph.constants);
    for (const Note& note : inner.notes) {
      if (note.text.find(prefix_of(place_)) != std::string::npos) {
        result.notes.add(note);
      } else if (note.kind == NoteKind::gap) {
        result.notes.gap("Inside '{}': {}", prefix_of(place_), note.text);
      }
    }
    result.notes.fact(
        "The tensors named '{}...' were compared on {}{} through that body, each from the reference's own inputs to "
        "it.",
        prefix_of(place_), passes_->size() < passes_->seen ? fmt::format("{} of ", passes_->size()) : "",
        fmt::format("{} {}", passes_->seen, passes_->seen == 1 ? "pass" : "passes"));
    Coverage& coverage = result.coverage;
    for (const auto count : {&Coverage::tensors, &Coverage::compared, &Coverage::fused, &Coverage::unpaired,
                             &Coverage::not_comparable, &Coverage::unexamined_nodes})
      coverage.*count += inner.coverage.*count;
    for (const Node& node : body_.nodes) coverage.unexamined_nodes -= static_cast<int64_t>(1 + nested_node_count(node));
    set_share(coverage);
  }

  BodyFindings findings_of(const Result& inner) const {
    BodyFindings found{
        .node = place_.node,
        .prefix = prefix_of(place_),
        .findings = inner.findings,
        .identical = std::ranges::all_of(inner.tensors, [](const TensorRow& row) { return row.mismatches == 0; }),
        .sqnr_db = inner.stages.back().sqnr_db};
    std::erase_if(found.findings, [](const Finding& finding) { return finding.cause == cause::runtime; });
    for (Finding& finding : found.findings) {
      finding.cost_db = finding.metric_cost = finding.impact_db = std::nullopt;
      if (!finding.node) finding.node = place_.node;
      finding.evidence +=
          fmt::format(" Its effect is measured at the outputs of '{}', in single passes.", prefix_of(place_));
      if (!finding.sample) continue;
      finding.evidence += fmt::format(" Its sample {} is {}.", *finding.sample, passes_->load(*finding.sample).name);
      finding.sample = sample_of(*finding.sample);
    }
    return found;
  }

 private:
  Graph as_the_passes_run(const Graph& model) const {
    Graph steady = with_steady_branches(model, *passes_, {});
    add_prefix(steady, {}, prefix_of(place_), {});
    return steady;
  }

  int64_t sample_of(int64_t pass) const { return static_cast<int64_t>(passes_->passes.at(pass).sample); }

  void speak_of_samples(TensorRow& row) const {
    if (row.worst_sample) row.worst_sample->index = sample_of(row.worst_sample->index);
    for (std::optional<Position>* at : {&row.max_error_at, &row.first_mismatch, &row.first_non_finite_mismatch}) {
      if (*at) (*at)->sample = sample_of((*at)->sample);
    }
    row.by_sample.reset();
  }

  BodyPlace target_place() const {
    const auto paired = alignment_.nodes.find(place_.node);
    const BodyPlace theirs{paired != alignment_.nodes.end() ? paired->second : place_.node, place_.attribute};
    const auto is_alike = [&](const BodyPlace& other) {
      if (other.node != theirs.node || other.attribute != theirs.attribute) return false;
      const Graph& body = body_at(*target_.graph, other);
      return body.inputs.size() == body_.inputs.size() && body.outputs.size() == body_.outputs.size();
    };
    if (std::ranges::none_of(bodies_in(*target_.graph), is_alike)) fail("the target has no such body");
    return theirs;
  }

  // The target's tensors that stand for what the reference's body reads from outside.
  Renaming outside_partners() const {
    Renaming partners;
    for (const Pair& pair : alignment_.pairs) {
      if (passes_->model.find_input(pair.reference) == nullptr || pair.reading.permutation || pair.reading.reshape ||
          pair.rescaling)
        continue;
      if (pair.unrounded) partners[*pair.unrounded] = pair.reference;
      if (!pair.unrounded || !pair.reading.decoding) partners[pair.target] = pair.reference;
    }
    for (const ValueInfo& input : target_.graph->inputs) {
      if (passes_->model.find_input(input.name) != nullptr) partners.emplace(input.name, input.name);
    }
    return partners;
  }

  // With the inputs and outputs of the reference's.
  Graph target_model(const BodyPlace& theirs, const Renaming& our_names) const {
    Renaming renamed = outside_partners();
    std::vector<std::string> known;
    for (const auto& [name, partner] : renamed) known.push_back(name);
    std::ranges::sort(known);
    const Graph& whole = *target_.graph;
    std::map<std::string, DType> types =
        known.empty() ? std::map<std::string, DType>() : Session(whole, known).tap_types();
    for (const ValueInfo& input : whole.inputs) types[input.name] = input.dtype;

    const Graph& body = body_at(whole, theirs);
    Graph model = body_as_model(whole, theirs, &known);
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      renamed[body.inputs[i].name] = our_names.at(body_.inputs[i].name);
      types[body.inputs[i].name] = body.inputs[i].dtype;
    }
    for (size_t i = 0; i < model.outputs.size(); ++i) renamed[model.outputs[i].name] = passes_->model.outputs[i].name;
    for (ValueInfo& input : model.inputs) {
      const ValueInfo* ours =
          renamed.contains(input.name) ? passes_->model.find_input(renamed.at(input.name)) : nullptr;
      if (ours == nullptr) fail("the target's reads '{}', and the reference's has nothing like it", input.name);
      input = {input.name, types[input.name] != DType::undefined ? types[input.name] : ours->dtype};
    }
    add_prefix(model, body, prefix_of(place_), renamed);
    return model;
  }

  const Job& job_;
  const TargetInfo& target_;
  const Alignment& alignment_;
  BodyPlace place_;
  const Graph& body_;
  std::shared_ptr<BodyPasses> passes_;
};

}  // namespace

std::vector<BodyFindings> examine_bodies(const Job& job, const TargetInfo& target, const Alignment& alignment,
                                         Result& result) {
  std::vector<BodyFindings> found;
  if (!job.graph_target || target.form() != TargetForm::graph) return found;
  for (const BodyPlace& place : bodies_in(*job.reference)) {
    job.progress->start("Comparing inside " + place.node, 0);
    const auto failure = failure_of([&] {
      BodyComparison comparison(job, target, alignment, place);
      std::optional<Result> inner = comparison.run(result.samples);
      if (!inner) fail("no sample passes through it");
      found.push_back(comparison.findings_of(*inner));
      comparison.add_rows(*inner, result);
    });
    if (failure) result.notes.gap("The {} of '{}' was not examined: {}.", place.attribute, place.node, *failure);
    job.progress->finish();
  }
  std::ranges::stable_sort(
      found, {}, [](const BodyFindings& body) { return body.sqnr_db.value_or(std::numeric_limits<double>::lowest()); });
  return found;
}

}  // namespace layerscope
