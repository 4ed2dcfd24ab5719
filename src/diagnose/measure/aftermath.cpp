#include "diagnose/measure/aftermath.h"

#include <algorithm>
#include <ranges>

namespace layerscope::diagnosis {
namespace {

constexpr size_t stretch_nodes = 64;

}  // namespace

Aftermath::Aftermath(const Regions& regions) : regions_(&regions) {
  const std::span<const Node> nodes = regions.graph().nodes;
  for (const ValueInfo& output : regions.graph().outputs) outputs_.insert(output.name);
  size_t first = 0;
  size_t earliest_end = stretch_nodes;
  for (size_t end = 1; end <= nodes.size(); ++end) {
    // A value without numbers, such as a sequence, cannot be handed on.
    for (const std::string& made : nodes[end - 1].outputs) {
      const std::vector<const Node*>& readers = regions.topology().consumers(made);
      if (regions.dtype(made) == DType::undefined && !readers.empty())
        earliest_end = std::max(earliest_end, regions.topology().position(*readers.back()) + 1);
    }
    if (end < std::min(earliest_end, nodes.size())) continue;
    stretches_.emplace_back().nodes = nodes.subspan(first, end - first);
    first = end;
    earliest_end = end + stretch_nodes;
  }
}

std::vector<std::string> Aftermath::results_of(const Stretch& stretch, const NameSet* changed) const {
  std::vector<std::string> results;
  for (const Node& node : stretch.nodes) {
    for (const std::string& made : node.outputs) {
      const std::vector<const Node*>& readers = regions_->topology().consumers(made);
      const bool leaves = outputs_.contains(made) || (!readers.empty() && readers.back() > &stretch.nodes.back());
      const bool counts = regions_->dtype(made) != DType::undefined && !regions_->is_random(made);
      if (leaves && counts && (changed == nullptr || changed->contains(made))) results.push_back(made);
    }
  }
  return results;
}

Session Aftermath::load(const Stretch& stretch, const NameSet* changed) const {
  const std::vector<std::string> results = results_of(stretch, changed);
  // Unchanged tensors are fed rather than computed, unless they cannot be.
  NameSet needed(results.begin(), results.end());
  std::vector<const Node*> nodes;
  for (const Node& node : std::views::reverse(stretch.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](const std::string& made) { return needed.contains(made); })) continue;
    nodes.push_back(&node);
    for (const std::string& read : tensors_read(node)) {
      if (changed == nullptr || changed->contains(read) || regions_->dtype(read) == DType::undefined)
        needed.insert(read);
    }
  }
  std::ranges::reverse(nodes);
  return Session(regions_->model_of(nodes, results), {}, {.pack_weights = false});
}

void Aftermath::follow(const std::string& tensor, std::span<TensorMap> samples) const {
  const NameSet changed = regions_->downstream({tensor});
  const Node* maker = regions_->topology().producer(tensor);
  for (const Stretch& stretch : stretches_) {
    const std::vector<std::string> results = results_of(stretch, &changed);
    if (results.empty()) continue;
    std::optional<Session> own;
    if (maker != nullptr && maker >= &stretch.nodes.front()) {
      own = load(stretch, &changed);
    } else {
      std::call_once(stretch.loading, [&] { stretch.whole = load(stretch, nullptr); });
    }
    for (TensorMap& sample : samples) {
      const TensorMap values = (own ? own : stretch.whole)->run(sample);
      for (const std::string& name : results) sample[name] = values.at(name);
    }
  }
}

}  // namespace layerscope::diagnosis
