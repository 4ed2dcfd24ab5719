#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"
#include "tensor/convert.h"
#include "tensor/encoding.h"

namespace layerscope {
namespace {

using Values = std::vector<double>;

TEST(Tensor, TransposesAndCrops) {
  const Tensor tensor = Tensor::from<float>({1, 2, 3}, {0, 1, 2, 3, 4, 5});
  EXPECT_EQ(to_doubles(transpose(tensor, {2, 0, 1})), (Values{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(to_doubles(crop(tensor, {1, 2, 2})), (Values{0, 1, 3, 4}));
  EXPECT_THROW(transpose(tensor, {0, 0, 1}), Error);
}

TEST(Tensor, RefusesAnOversizedShape) { EXPECT_THROW(element_count({1LL << 40, 1LL << 40, 0}), Error); }

TEST(Encoding, RoundsToEvenAndSaturates) {
  const Tensor real = Tensor::from<float>({5}, {0.25F, 0.75F, -0.25F, 1000, -1000});
  EXPECT_EQ(to_doubles(quantize(real, Encoding::per_tensor(DType::i8, 0.5, 1))), (Values{1, 3, 1, 127, -128}));
}

TEST(Encoding, AppliesScalesByAxisAndByBlock) {
  const Tensor codes = Tensor::from<int8_t>({3, 2}, {1, 1, 1, 1, 1, 1});
  EXPECT_EQ(to_doubles(dequantize(codes, {DType::i8, {2, 3}, {}, -1})), (Values{2, 3, 2, 3, 2, 3}));
  EXPECT_EQ(to_doubles(dequantize(codes, {DType::i8, {2, 3, 4, 5}, {}, 0, 2})), (Values{2, 3, 2, 3, 4, 5}));
}

TEST(Encoding, Float16Overflows) {
  const Values rounded = to_doubles(round_trip(Tensor::from<float>({2}, {2049, 70000}), {.dtype = DType::f16}));
  EXPECT_EQ(rounded[0], 2048);
  EXPECT_TRUE(std::isinf(rounded[1]));
}

}  // namespace
}  // namespace layerscope
