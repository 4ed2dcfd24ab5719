#include "model/moved_codes.h"

#include <unordered_map>
#include <utility>

#include "model/operators.h"
#include "model/topology.h"

namespace layerscope {

Graph with_moves_on_real_values(Graph graph) {
  NameMaker names(graph);
  std::unordered_map<std::string, Node> encoders;  // By their codes, of those with one fixed scale.
  const auto conversion = [&](Node like, const char* op, const std::string& input, const std::string& output) {
    like.name = names.fresh(output + synthetic_mark + op);
    like.name_in_file.reset();
    like.op = op;
    like.inputs[0] = input;
    like.outputs = {output};
    return like;
  };
  for (Node& node : std::exchange(graph.nodes, {})) {
    const Tensor* scale = is(node, trait::encodes) ? graph.find_constant(node.input(1)) : nullptr;
    if (scale != nullptr && scale->size() == 1 && node.attributes.size() == node.attributes.count("axis"))
      encoders[node.outputs[0]] = node;
    const bool has_one_kind_of_result = node.outputs.size() == 1 || !is(node, trait::pools);
    if (!encoders.contains(node.input(0)) || !only_moves_data(node, graph) || is(node, trait::pads) ||
        !has_one_kind_of_result) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const Node encoder = encoders.at(node.input(0));
    const std::string real = names.fresh(node.input(0) + synthetic_mark);
    graph.nodes.push_back(conversion(encoder, "DequantizeLinear", std::exchange(node.inputs[0], real), real));
    std::vector<Node> after;
    for (std::string& output : node.outputs) {
      const std::string codes = std::exchange(output, names.fresh(output + synthetic_mark));
      encoders[codes] = after.emplace_back(conversion(encoder, "QuantizeLinear", output, codes));
    }
    graph.nodes.push_back(std::move(node));
    graph.nodes.insert(graph.nodes.end(), after.begin(), after.end());
  }
  return graph;
}

}  // namespace layerscope
