#include <gtest/gtest.h>

#include <cmath>

#include "model/channels.h"
#include "model/edits.h"
#include "model/network.h"
#include "runtime/session.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

Tensor wave(const Shape& shape, float phase = 0) {
  std::vector<float> values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(1.7F * static_cast<float>(i) + phase);
  return Tensor::from(shape, values);
}

std::vector<double> result_of(const Graph& graph, const Tensor& x) {
  return to_doubles(Session(graph).run({{"x", x}}).at("y"));
}

Graph one_layer(std::vector<Node> nodes, TensorMap constants) {
  return {.nodes = std::move(nodes),
          .inputs = {{"x", DType::f32}},
          .outputs = {{"y"}},
          .constants = std::move(constants),
          .opsets = {{"", 21}}};
}

Network rounded_product() {
  return {.graph = one_layer({{"product", "MatMul", {"x", "w"}, {"p"}}, {"flat", "Flatten", {"p"}, {"y"}}},
                             {{"w", wave({4, 3}, 1)}}),
          .tensors = {{"x", Encoding::per_tensor(DType::u8, 0.125, 7)},
                      {"p", {.dtype = DType::f16}},
                      {"y", Encoding::per_tensor(DType::i16, 0.25)}},
          .weights = {{{"product", 1}, {.dtype = DType::i8, .scale = {0.25, 0.125, 0.5}, .zero_point = {0, 0, 0}}}}};
}

TEST(Network, LoweringRoundsWhereItSays) {
  const Network network = rounded_product();
  const Tensor x = wave({2, 4});
  Graph by_hand = network.graph;
  by_hand.constants["w"] = round_trip(by_hand.constants["w"], network.weights.begin()->second);
  const Tensor product = Session(by_hand).run({{"x", round_trip(x, network.tensors.at("x"))}}).at("y");
  EXPECT_EQ(result_of(lower(network), x), to_doubles(round_trip(product, network.tensors.at("y"))));
  EXPECT_NE(result_of(lower(network), x), result_of(network.graph, x));
}

TEST(Network, LiftingUndoesLowering) {
  Network network = rounded_product();
  network.read_back["x"] = Encoding::per_tensor(DType::u8, 0.25, 7);
  const Graph spelled_out = lower(network);
  const Network lifted = lift(spelled_out);
  EXPECT_EQ(lifted.tensors.size(), 3);
  EXPECT_EQ(lifted.weights, network.weights);
  EXPECT_EQ(lifted.read_back.at("x_quantized"), network.read_back.at("x"));
  for (const Node& node : lifted.graph.nodes) EXPECT_FALSE(is(node, trait::encodes | trait::decodes)) << node.name;
  EXPECT_EQ(result_of(lower(lifted), wave({2, 4})), result_of(spelled_out, wave({2, 4})));
}

TEST(Network, KeepsCodesThatAnOperatorComputesFrom) {
  const Graph graph =
      one_layer({{"q", "QuantizeLinear", {"x", "scale"}, {"codes"}}, {"sum", "MatMulInteger", {"codes", "w"}, {"y"}}},
                {{"scale", Tensor::from<float>({}, {0.1F})}, {"w", Tensor::from<uint8_t>({2, 1}, {3, 4})}});
  const Network lifted = lift(graph);
  EXPECT_TRUE(lifted.tensors.empty());
  EXPECT_EQ(result_of(lifted.graph, wave({3, 2})), result_of(graph, wave({3, 2})));
}

TEST(Channels, AFoldedBatchNormGivesTheSameValues) {
  const Node norm{"norm", "BatchNormalization", {"c", "gamma", "beta", "mean", "variance"}, {"y"}};
  for (const char* op : {"Conv", "ConvTranspose"}) {
    Graph graph = one_layer({{"conv", op, {"x", "w"}, {"c"}, {{"group", int64_t{2}}}}, norm},
                            {{"w", wave({4, 2, 3})},
                             {"gamma", wave({4}, 1)},
                             {"beta", wave({4}, 2)},
                             {"mean", wave({4}, 3)},
                             {"variance", Tensor::from<float>({4}, {1, 2, 3, 4})}});
    const std::vector<double> expected = result_of(graph, wave({1, 4, 5}));
    ChannelMap map(output_channels(graph.nodes[0], {4, 2, 3}));
    ASSERT_TRUE(map.append(norm, constants_of(graph)));
    NameMaker names(graph);
    set_input(graph, names, graph.nodes[0], 1, "w",
              scale_output_channels(graph.nodes[0], graph.constants["w"], map.gain));
    set_input(graph, names, graph.nodes[0], 2, "b", convert(Tensor::from({4}, map.offset), DType::f32));
    become_identity(node_named(graph, "norm"));
    const std::vector<double> found = result_of(graph, wave({1, 4, 5}));
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(found.at(i), expected[i], 1e-5) << op;
  }
}

TEST(Channels, FollowTheOperatorsAroundATensor) {
  const Graph graph = one_layer({{"conv", "Conv", {"x", "w"}, {"c"}},
                                 {"relu", "Relu", {"c"}, {"r"}},
                                 {"turn", "Transpose", {"r"}, {"y"}, {{"perm", Shape{0, 2, 1}}}}},
                                {});
  ValueInfos values;
  for (const char* name : {"x", "c", "r", "y"}) values[name] = {name, DType::f32, Shape{1, 8, 8}};
  EXPECT_EQ(channel_axes(graph, values), (std::map<std::string, int64_t>{{"x", 1}, {"c", 1}, {"r", 1}, {"y", 2}}));
}

TEST(Operators, ChannelsOutlastAReshapeAndSpreadThroughAJoin) {
  const Graph graph{.nodes = {{"conv", "Conv", {"x", "w"}, {"map"}},
                              {"flatten", "Reshape", {"map", "size"}, {"scores"}},
                              {"join", "Concat", {"boxes", "scores"}, {"y"}, {{"axis", int64_t{1}}}},
                              {"merge", "Reshape", {"map", "other"}, {"mixed"}}},
                    .inputs = {{"x"}, {"boxes"}}};
  const std::map<std::string, Shape> shapes = {{"x", {1, 3, 4, 5}},   {"map", {1, 10, 4, 5}}, {"scores", {1, 10, 20}},
                                               {"boxes", {1, 4, 20}}, {"y", {1, 14, 20}},     {"mixed", {1, 20, 10}}};
  ValueInfos values;
  for (const auto& [name, shape] : shapes) values[name] = {name, DType::f32, shape};
  const std::map<std::string, int64_t> expected = {{"x", 1},     {"map", 1}, {"scores", 1},
                                                   {"boxes", 1}, {"y", 1},   {"mixed", 2}};
  EXPECT_EQ(channel_axes(graph, values), expected);
}

TEST(Operators, ClampBoundsComeFromInputsOrAttributes) {
  const Graph graph = one_layer({}, {{"six", Tensor::from<float>({}, {6})}});
  const Node with_input{"clip", "Clip", {"x", "", "six"}, {"y"}};
  const Node with_attribute{"clip", "Clip", {"x"}, {"y"}, {{"min", -1.0F}}};
  const Node other{"tanh", "Tanh", {"x"}, {"y"}};
  EXPECT_EQ(clamp_bounds(&with_input, constants_of(graph))->high, 6);
  EXPECT_TRUE(std::isinf(clamp_bounds(&with_input, constants_of(graph))->low));
  EXPECT_EQ(clamp_bounds(&with_attribute, constants_of(graph))->low, -1);
  EXPECT_FALSE(clamp_bounds(&other, constants_of(graph)));
}

}  // namespace
}  // namespace layerscope
