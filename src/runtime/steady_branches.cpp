#include "runtime/steady_branches.h"

#include <algorithm>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "model/branches.h"
#include "model/topology.h"
#include "runtime/exact.h"
#include "runtime/session.h"
#include "runtime/stream.h"

namespace layerscope {
namespace {

// An If, and the way that it goes for the first sample.
struct Choice {
  std::string node;
  std::string condition;
  bool taken = false;
};

bool is_true(const Tensor& condition) { return condition.size() == 1 && condition.bytes().front() != 0; }

// Inlining a branch brings the Ifs inside it to the top, so this goes round until none is left but the `varying` ones.
std::vector<Choice> follow_sample(Graph& graph, const TensorMap& inputs, const NameSet& varying) {
  std::vector<Choice> choices;
  while (true) {
    const size_t known = choices.size();
    std::vector<std::string> conditions;
    for (const Node& node : graph.nodes) {
      if (!can_inline(node) || varying.contains(node.name)) continue;
      choices.push_back({node.name, node.input(0)});
      conditions.push_back(node.input(0));
    }
    if (conditions.empty()) return choices;
    const TensorMap values = Session(exact_form(graph), conditions).run(inputs);
    for (Choice& choice : std::span(choices).subspan(known)) {
      choice.taken = is_true(values.at(choice.condition));
      inline_branch(graph, choice.node, choice.taken);
    }
  }
}

// Of the choices that some sample makes differently, the first: those after it may only follow from it.
std::optional<size_t> first_varying(const Graph& graph, const std::vector<Choice>& choices,
                                    const SampleStream& stream) {
  std::vector<std::string> taps;
  for (const Choice& choice : choices) taps.push_back(choice.condition);
  const Session session(exact_form(graph), with_state_outputs(taps, stream));
  size_t first = choices.size();
  const auto check = [&](size_t /*index*/, const TensorMap& values) {
    const auto differs = [&](const Choice& choice) { return is_true(values.at(choice.condition)) != choice.taken; };
    first = std::min<size_t>(first, std::ranges::find_if(choices, differs) - choices.begin());
  };
  run_stream(session, stream, check);
  return first < choices.size() ? std::optional(first) : std::nullopt;
}

}  // namespace

Graph with_steady_branches(const Graph& model, const SampleSource& samples, const std::vector<StateLink>& state) {
  if (std::ranges::none_of(model.nodes, can_inline)) return model;
  const TensorMap first_inputs = samples.load(0).inputs;
  const SampleStream stream = first_samples(samples, samples.size(), state);
  try {
    for (NameSet varying;;) {
      Graph graph = model;
      const std::vector<Choice> choices = follow_sample(graph, first_inputs, varying);
      if (choices.empty()) return model;
      if (const auto index = first_varying(graph, choices, stream)) {
        varying.insert(choices[*index].node);
        continue;
      }
      prune_keeping_inputs(graph);
      Branching& branching = graph.branching.emplace(std::make_shared<const Graph>(model));
      for (const Choice& choice : choices) branching.choices.emplace_back(choice.node, choice.taken);
      graph.notes.fact(
          "{}: {} went the same way for every sample, so the branch taken was examined in place of each. The figures, "
          "and any quantized.onnx, are for those branches alone.",
          model.origin, count_of(choices.size(), "If node"));
      return graph;
    }
  } catch (const Error&) {
    // A sample that needs another branch may well fail in this one. If it fails anyway, the run itself will say so.
    throw_if_cancelled();
    return model;
  }
}

}  // namespace layerscope
