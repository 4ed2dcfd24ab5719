#include "runtime/saturation.h"

#include <algorithm>

#include "runtime/session.h"

namespace layerscope {

bool integer_kernels_saturate() {
  constexpr int64_t side = 16;
  constexpr uint8_t activation = 255;
  constexpr int8_t weight = 127;
  Graph graph{.name = "saturation",
              .nodes = {{.name = "product", .op = "MatMulInteger", .inputs = {"x", "w"}, .outputs = {"y"}}},
              .inputs = {{"x", DType::u8, Shape{side, side}}},
              .outputs = {{"y", DType::i32}},
              .opsets = {{"", 13}}};
  graph.constants["w"] = Tensor::from({side, side}, std::vector(side * side, weight));
  const TensorMap results =
      Session(graph).run({{"x", Tensor::from({side, side}, std::vector(side * side, activation))}});
  return std::ranges::min(results.at("y").values<int32_t>()) < side * activation * weight;
}

}  // namespace layerscope
