#include <algorithm>
#include <set>

#include "align/alignment.h"
#include "model/topology.h"
#include "runtime/session.h"
#include "seeded.h"

namespace layerscope {
namespace {

using NewNames = std::map<std::string, std::string>;

Tensor drawn_floats(Draw& draw, const Shape& shape) {
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = static_cast<float>(draw.between(-1000, 1000)) / 2000;
  return Tensor::from(shape, values);
}

// Branches and joins, with siblings that differ only in their weights. No two nodes compute the same.
Graph drawn_network(Draw& draw) {
  Graph graph{.inputs = {{"x", DType::f32, Shape{4, 8}}}, .opsets = {{"", 13}}};
  std::vector<std::string> tensors = {"x"};
  std::set<std::string> unread;
  std::set<std::pair<std::string, std::set<std::string>>> made;
  for (int64_t step = draw.between(4, 24); step > 0; --step) {
    const std::string name = "t" + std::to_string(step);
    Node node{
        name, draw.one_of<std::string>({"MatMul", "MatMul", "Tanh", "Add", "Mul"}), {draw.one_of(tensors)}, {name}};
    if (node.op == "MatMul") {
      node.inputs.push_back("w" + name);
      graph.constants["w" + name] = drawn_floats(draw, {8, 8});
    } else if (node.op != "Tanh") {
      node.inputs.push_back(draw.one_of(tensors));
    }
    if (!made.insert({node.op, {node.inputs.begin(), node.inputs.end()}}).second) continue;
    for (const std::string& input : node.inputs) unread.erase(input);
    unread.insert(name);
    tensors.push_back(name);
    graph.nodes.push_back(node);
  }
  for (const std::string& name : unread) graph.outputs.push_back({name});
  return graph;
}

// Inner results trade names, so that a name is worse than no evidence. An output's name is binding, so those get new
// ones.
NewNames trade_names(Draw& draw, Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) {
    if (!graph.is_output(node.name)) names.push_back(node.name);
  }
  std::ranges::shuffle(names, draw.engine());
  NewNames traded = {{"x", "x"}};
  auto next = names.begin();
  for (const Node& node : graph.nodes) {
    traded[node.name] = graph.is_output(node.name) ? "out" + std::to_string(draw.engine()()) : *next++;
  }
  for (Node& node : graph.nodes) {
    node.name = node.outputs[0] = traded.at(node.name);
    for (std::string& input : node.inputs) input = traded.contains(input) ? traded.at(input) : input;
  }
  for (ValueInfo& output : graph.outputs) output.name = traded.at(output.name);
  std::ranges::shuffle(graph.nodes, draw.engine());
  std::ranges::shuffle(graph.outputs, draw.engine());
  sort_nodes(graph);
  return traded;
}

TensorMap every_value(const Graph& graph, const Tensor& x) {
  std::vector<std::string> taps = {"x"};
  for (const Node& node : graph.nodes) taps.push_back(node.name);
  return Session(graph, taps).run({{"x", x}});
}

NewNames partners_in(const Alignment& alignment) {
  NewNames partners;
  for (const Pair& pair : alignment.pairs) partners[pair.reference] = pair.target;
  return partners;
}

TEST(Pairing, AnyRenamingAndOrderOfAGraphGivesTheSamePairs) {
  for_seeds(100, [](Draw& draw) {
    const Graph reference = drawn_network(draw);
    Graph target = reference;
    const NewNames traded = trade_names(draw, target);
    const Tensor x = drawn_floats(draw, {4, 8});
    const Probe probe{{every_value(reference, x)}, {every_value(target, x)}};
    EXPECT_EQ(partners_in(align_by_structure(reference, target, probe, {})), traded);
  });
}

TEST(Pairing, DumpsUnderAnyMeaninglessNamesGiveTheSamePairs) {
  for_seeds(50, [](Draw& draw) {
    const Graph reference = drawn_network(draw);
    Probe probe{{every_value(reference, drawn_floats(draw, {4, 8}))}, {{}}};
    std::vector<TargetTensor> dumps;
    NewNames wanted;
    for (const Node& node : reference.nodes) {
      const std::string name = wanted[node.name] = "f" + std::to_string(draw.engine()());
      dumps.push_back({.name = name, .dtype = DType::f32, .shape = Shape{4, 8}});
      probe.target[0][name] = probe.reference[0].at(node.name);
    }
    EXPECT_EQ(partners_in(align_by_evidence(reference, dumps, probe, {})), wanted);
  });
}

}  // namespace
}  // namespace layerscope
