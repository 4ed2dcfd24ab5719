#include "speed/rewrites/faster.h"

#include <algorithm>
#include <cmath>

#include "base/attempt.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "formats/onnx/onnx_file.h"
#include "hardware/simulate.h"
#include "runtime/evaluate.h"
#include "runtime/session.h"
#include "speed/rewrites/builder.h"
#include "tasks/scorer.h"

namespace layerscope {
namespace speed {
namespace {

constexpr int64_t least_opset = 11;     // Slice and Pad take inputs from here on. Some compilers read no later one.
constexpr double equal_share = 1e-9;    // 90 dB, which summing in another order stays above.
constexpr double least_saving = 0.005;  // Of the whole time. Less is not worth a stranger graph.

// A model with its tensors' shapes and its estimate.
struct Version {
  Graph graph;
  ValueInfos values;
  double time_us = 0;
  int64_t layers = 0;
  int64_t cpu_layers = 0;
  std::string change;
  std::vector<std::string> new_nodes;
};

double worst_error(const TensorMap& expected, const TensorMap& found, const std::vector<std::string>& names) {
  double worst = 0;
  for (const std::string& name : names) {
    const Tensor& due = expected.at(name);
    const Tensor& value = found.at(name);
    if (!due.is_numeric() || is_copy_of(due, value)) continue;
    const double share = value.shape() == due.shape() ? OutputSums::of(due, value).share() : 1;
    worst = std::max(worst, std::isnan(share) ? 1 : share);
  }
  return worst;
}

class Search {
 public:
  Search(const Graph& model, const std::vector<TensorMap>& samples, const DeviceProfile& profile,
         const PlacementRules& rules)
      : samples_(samples), profile_(profile), placement_(rules) {
    for (const auto family : {product_rules, recurrent_rules, layout_rules})
      std::ranges::copy(family(), std::back_inserter(rules_));
    for (const ValueInfo& output : model.outputs) outputs_.push_back(output.name);
    const Session original(model);
    for (const TensorMap& sample : samples) expected_.push_back(original.run(sample));
    start_.graph = fold_constants(model.opset() < least_opset ? convert_opset(model, least_opset) : model);
    seen_ = Session(start_.graph, observable_tensors(start_.graph)).run(samples.front());
    start_.values = describe_values(start_.graph, seen_);
    estimate(start_);
  }

  // A step is always checked where it is made, on one sample. `carefully` also checks the outputs on all, each time.
  FasterModel run(bool carefully) {
    Version current = start_;
    Speedup speedup{
        .before_us = start_.time_us, .layers_before = start_.layers, .cpu_layers_before = start_.cpu_layers};
    for (const Node& node : start_.graph.nodes) {
      throw_if_cancelled();
      std::optional<Version> next = best_form(current, node.name, 2);
      if (!next) continue;
      const double saved = current.time_us - next->time_us;
      const bool frees_cpu = next->cpu_layers < current.cpu_layers;
      if (saved <= (frees_cpu ? 0 : least_saving * current.time_us)) continue;
      if (carefully && error_of(next->graph) > equal_share) continue;
      speedup.steps.push_back({node.name, next->change, saved});
      current = std::move(*next);
    }
    speedup.after_us = current.time_us;
    speedup.layers_after = current.layers;
    speedup.cpu_layers_after = current.cpu_layers;
    speedup.samples = std::ssize(samples_);
    speedup.sqnr_db = share_to_db(error_of(current.graph));
    return {std::move(current.graph), std::move(speedup)};
  }

 private:
  void estimate(Version& version) const {
    const ModelView view(version.graph, version.values);
    const Deployment deployment = simulate(partition(view, profile_, placement_), view, profile_);
    version.time_us = deployment.totals.empty() ? 0 : deployment.totals.front().time_us.value_or(0);
    version.layers = std::ssize(deployment.layers);
    version.cpu_layers =
        std::ranges::count(deployment.layers, std::optional<std::string>(placement::cpu), &Layer::placement);
  }

  double error_of(const Graph& graph) const {
    const Session session(graph);
    double worst = 0;
    for (size_t i = 0; i < samples_.size(); ++i)
      worst = std::max(worst, worst_error(expected_[i], session.run(samples_[i]), outputs_));
    return worst;
  }

  // A form may pay only once its own nodes are rewritten, as a 1-D Conv does.
  std::optional<Version> best_form(const Version& from, const std::string& name, int depth) {
    const auto node = std::ranges::find(from.graph.nodes, name, &Node::name);
    if (node == from.graph.nodes.end() || !node->domain.empty() || node->outputs.empty()) return std::nullopt;
    const ModelView view(from.graph, from.values);
    if (view.is_static(*node) || view.dtype(node->input(0)) != DType::f32 || view.elements(node->input(0)) == 0)
      return std::nullopt;
    std::optional<Version> best;
    for (const Rule rule : rules_) {
      std::optional<Version> tried = rewritten(from, view, *node, rule);
      if (!tried) continue;
      const bool leaves_cpu_work = tried->cpu_layers > 0 && tried->cpu_layers >= from.cpu_layers;
      for (const std::string& part : depth > 1 && leaves_cpu_work ? tried->new_nodes : std::vector<std::string>()) {
        std::optional<Version> further = best_form(*tried, part, depth - 1);
        if (!further || further->time_us >= tried->time_us) continue;
        further->change = tried->change + ", then: " + further->change;
        tried = std::move(further);
      }
      if (!best || tried->time_us < best->time_us) best = std::move(tried);
    }
    return best;
  }

  std::optional<Version> rewritten(const Version& from, const ModelView& view, const Node& node, Rule rule) {
    Builder build(view, node, names(from.graph));
    const std::optional<std::string> change = rule(node, build);
    if (!change) return std::nullopt;
    Version next{.graph = from.graph, .values = from.values, .change = *change};
    const auto place = next.graph.nodes.erase(next.graph.nodes.begin() + view.topology().position(node));
    next.graph.nodes.insert(place, build.nodes.begin(), build.nodes.end());
    next.graph.constants.insert(build.constants.begin(), build.constants.end());
    if (failure_of([&] { check_part(node, build.nodes, next); })) return std::nullopt;
    prune_keeping_inputs(next.graph);
    estimate(next);
    return next;
  }

  // Runs the new nodes alone, which also gives their shapes.
  void check_part(const Node& replaced, const std::vector<Node>& nodes, Version& next) {
    NameSet known;
    std::vector<ValueInfo> reads;
    std::vector<std::string> made;
    for (const Node& node : nodes) {
      for (const std::string& input : node.inputs) {
        if (!input.empty() && !next.graph.constants.contains(input) && known.insert(input).second)
          reads.push_back({.name = input, .dtype = seen_.at(input).dtype()});
      }
      known.insert(made.emplace_back(node.outputs[0]));
      next.new_nodes.push_back(node.name);
    }
    const Graph part = extract(next.graph, reads, made);
    TensorMap values = Session(part).run(seen_);
    std::vector<std::string> results = replaced.outputs;
    std::erase(results, "");
    if (worst_error(seen_, values, results) > equal_share) fail("it gives other values");
    for (const auto& [name, value] : values) next.values[name] = {name, value.dtype(), value.shape()};
    for (const auto& [name, value] : part.constants) next.values[name] = {name, value.dtype(), value.shape()};
    seen_.merge(values);
  }

  // One for the whole search, so that no name means two tensors in `seen_`.
  NameMaker& names(const Graph& graph) { return names_ ? *names_ : names_.emplace(graph); }

  const std::vector<TensorMap>& samples_;
  const DeviceProfile& profile_;
  const PlacementRules& placement_;
  std::vector<Rule> rules_;
  std::vector<std::string> outputs_;
  std::vector<TensorMap> expected_;
  TensorMap seen_;  // Every tensor's value in the first sample.
  std::optional<NameMaker> names_;
  Version start_;
};

// The rules write sizes into the graph.
void fix_sizes(const std::vector<TensorMap>& samples, FasterModel& faster) {
  for (ValueInfo& input : faster.graph.inputs) {
    const Shape& shape = samples.front().at(input.name).shape();
    if (input.shape == shape) continue;
    faster.speedup.notes.fact("faster.onnx takes '{}' in the fixed shape {}, as a device's compiler wants it.",
                              input.name, to_string(shape));
    input.shape = shape;
    input.dim_names.clear();
  }
}

}  // namespace
}  // namespace speed

FasterModel make_faster(const Graph& model, const std::vector<TensorMap>& samples, const DeviceProfile& profile,
                        const PlacementRules& rules) {
  using namespace speed;
  for (const TensorMap& sample : samples) {
    for (const ValueInfo& input : model.inputs) {
      if (sample.at(input.name).shape() != samples.front().at(input.name).shape())
        fail("--faster: found samples of several shapes for '{}', expected the one that the device gets", input.name);
    }
  }
  Search search(model, samples, profile, rules);
  FasterModel faster = search.run(false);
  if (faster.speedup.sqnr_db && faster.speedup.sqnr_db < share_to_db(equal_share)) faster = search.run(true);
  if (faster.speedup.steps.empty()) {
    faster.graph = model;
    faster.speedup.sqnr_db.reset();
  } else {
    fix_sizes(samples, faster);
  }
  const bool counts_setup = profile.accelerator && profile.accelerator->setup_cycles;
  if (!counts_setup && faster.speedup.layers_after > 2 * faster.speedup.layers_before) {
    faster.speedup.notes.gap(
        "faster.onnx has many more layers. The roofline counts neither their set-up nor the switches to the CPU that "
        "they replace, so time both models on the device.");
  }
  return faster;
}

}  // namespace layerscope
