#include "diagnose/measure/target_steps.h"

namespace layerscope::diagnosis {

std::vector<TargetStep> target_steps(const Specimen& specimen) {
  const Topology topology(*specimen.subject.info().graph);
  NameSet seen;
  for (const std::string& input : specimen.span.inputs) {
    if (const Site* site = specimen.subject.find(input)) seen.insert(site->pair->target);
  }
  std::vector<TargetStep> steps;
  std::vector<std::string> waiting{specimen.site.pair->target};
  while (!waiting.empty()) {
    const std::string tensor = std::move(waiting.back());
    waiting.pop_back();
    const Node* node = topology.producer(tensor);
    if (node == nullptr) continue;
    const bool constant = topology.is_constant(node->outputs[0]);
    steps.push_back({tensor, node, constant});
    for (const std::string& read : tensors_read(*node)) {
      if (!constant && seen.insert(read).second) waiting.push_back(read);
    }
  }
  return steps;
}

}  // namespace layerscope::diagnosis
