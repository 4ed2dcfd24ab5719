#include "diagnose/measure/rescaled_model.h"

#include "model/edits.h"
#include "runtime/exact.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {

RescaledModel::RescaledModel(Graph reference, ValueInfos types, const Alignment& alignment)
    : graph(std::move(reference)), values(std::move(types)) {
  NameMaker names(graph);
  const size_t own_nodes = graph.nodes.size();
  std::unordered_map<std::string, std::string> unscaled;
  std::unordered_map<std::string, std::string> restored;
  for (const Pair& pair : alignment.pairs) {
    if (!pair.rescaling) continue;
    const ValueInfo info = values.at(pair.reference);
    const auto fresh = [&] {
      const std::string name = names.fresh(pair.reference + synthetic_mark);
      return (values[name] = {name, info.dtype, info.shape}).name;
    };
    const auto append = [&](Step step, const std::string& input, const std::vector<double>& operand,
                            const std::string& result) {
      Shape shape(info.shape.value().size() - pair.rescaling->axis, 1);
      shape[0] = std::ssize(operand);
      const std::string constant = fresh();
      graph.constants[constant] = convert(Tensor::from(shape, operand), DType::f32);
      append_step(graph, step, input, constant, result);
      graph.nodes.back().name = fresh();
      return result;
    };
    const auto apply = [&](const Rescaling& by, const std::string& input, const std::string& result) {
      return append(Step::add, append(Step::multiply, input, by.gain, fresh()), by.offset, result);
    };
    apply(*pair.rescaling, unscaled[pair.reference] = fresh(), pair.reference);
    restored[pair.reference] = apply(pair.rescaling->inverse(), pair.reference, fresh());
  }
  if (restored.empty()) return;
  for (Node& node : std::span(graph.nodes).first(own_nodes)) {
    rename_reads(node, restored);
    for (std::string& output : node.outputs) {
      if (unscaled.contains(output)) output = unscaled.at(output);
    }
  }
  sort_nodes(graph);
}

}  // namespace layerscope::diagnosis
