#pragma once

#include <array>
#include <cstdint>

#include "tensor/dtype.h"

namespace layerscope {

// A float format of 8 bits or fewer, as the table of its values.
class SmallFloat {
 public:
  // Which codes are no finite numbers.
  enum class Specials : uint8_t { none, last_is_nan, negative_zero_is_nan, as_in_ieee };
  SmallFloat(int exponent_bits, int fraction_bits, int bias, Specials specials);

  float value(uint8_t code) const { return values_[code]; }
  // The nearest, with ties to even. It saturates, as ONNX's Cast and QuantizeLinear do by default.
  uint8_t code(float value) const;
  float largest() const { return values_[finite_codes_ - 1]; }

 private:
  std::array<float, 256> values_{};
  int sign_bit_;
  int finite_codes_ = 0;  // Those without the sign bit, whose values rise.
  uint8_t nan_code_ = 0;
};

bool is_small_float(DType dtype);
const SmallFloat& small_float(DType dtype);

}  // namespace layerscope
