#include <gtest/gtest.h>

#include "base/error.h"
#include "formats/onnx/onnx_file.h"
#include "model/topology.h"
#include "runtime/evaluate.h"
#include "runtime/exact.h"
#include "runtime/session.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// y = Relu(x) + 2 w, with w large enough to be handed to the runtime in place.
Graph offset_model() {
  return {.nodes = {{"add", "Add", {"relu", "twice"}, {"y"}},
                    {"relu", "Relu", {"x"}, {"relu"}},
                    {"double", "Add", {"w", "w"}, {"twice"}}},
          .inputs = {{"x", DType::f32, Shape{2000}}},
          .outputs = {{"y"}},
          .constants = {{"w", Tensor::from({2000}, std::vector<float>(2000, 1.5F))}},
          .opsets = {{"", 11}}};
}

TEST(Graph, SurvivesSavingConvertingAndFolding) {
  const TempFolder folder;
  Graph graph = offset_model();
  sort_nodes(graph);
  save_onnx(graph, folder.path() / "model.onnx");
  graph = fold_constants(convert_opset(load_onnx(folder.path() / "model.onnx"), 13));
  EXPECT_EQ(graph.opset(), 13);
  EXPECT_EQ(graph.nodes.size(), 2);
  const TensorMap inputs = {{"x", Tensor::from({2000}, std::vector<float>(2000, 1))}};
  EXPECT_EQ(to_doubles(Session(graph).run(inputs).at("y")).back(), 4);
  EXPECT_EQ(to_doubles(Session(graph, {}, {.optimize = true}).run(inputs).at("y")).back(), 4);
  EXPECT_EQ(infer_values(graph).at("relu").shape, Shape{2000});
}

TEST(Graph, RefusesACycle) {
  Graph graph = offset_model();
  graph.nodes[1].inputs = {"y"};
  EXPECT_THROW(sort_nodes(graph), Error);
}

TEST(ExactForm, IntegerProductsDoNotSaturate) {
  const Graph graph{.nodes = {{"product", "MatMulInteger", {"a", "b"}, {"y"}}},
                    .inputs = {{"a", DType::u8, Shape{1, 2}}},
                    .outputs = {{"y"}},
                    .constants = {{"b", Tensor::from<int8_t>({2, 1}, {127, 127})}},
                    .opsets = {{"", 13}}};
  const TensorMap outputs = Session(exact_form(graph)).run({{"a", Tensor::from<uint8_t>({1, 2}, {255, 255})}});
  EXPECT_EQ(to_doubles(outputs.at("y")).front(), 2 * 255 * 127);
}

TEST(ExactForm, Float16RoundsAfterEveryNode) {
  const Graph graph{.nodes = {{"square", "Mul", {"x", "x"}, {"square"}}, {"ratio", "Div", {"x", "square"}, {"y"}}},
                    .inputs = {{"x", DType::f16, Shape{1}}},
                    .outputs = {{"y"}},
                    .opsets = {{"", 13}}};
  const Tensor x = convert(Tensor::from<float>({1}, {300}), DType::f16);
  EXPECT_EQ(to_doubles(Session(exact_form(graph)).run({{"x", x}}).at("y")).front(), 0);  // 300 / inf
}

}  // namespace
}  // namespace layerscope
