#include "tensor/small_float.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace layerscope {

SmallFloat::SmallFloat(int exponent_bits, int fraction_bits, int bias, Specials specials)
    : sign_bit_(1 << (exponent_bits + fraction_bits)) {
  const int unit = 1 << fraction_bits;
  for (int code = 0; code < sign_bit_; ++code) {
    const int exponent = code / unit;
    const int steps = code % unit + (exponent > 0 ? unit : 0);
    float value = std::ldexp(static_cast<float>(steps), std::max(exponent, 1) - bias - fraction_bits);
    if (specials == Specials::as_in_ieee && code >= sign_bit_ - unit) value = code % unit == 0 ? INFINITY : NAN;
    if (specials == Specials::last_is_nan && code == sign_bit_ - 1) value = NAN;
    values_[code] = value;
    values_[code | sign_bit_] = -value;
    finite_codes_ += std::isfinite(value) ? 1 : 0;
    if (std::isnan(value)) nan_code_ = code;
  }
  if (specials == Specials::negative_zero_is_nan) {
    nan_code_ = sign_bit_;
    values_[nan_code_] = NAN;
  }
}

uint8_t SmallFloat::code(float value) const {
  if (std::isnan(value)) return nan_code_;
  const float size = std::abs(value);
  const auto above = std::lower_bound(values_.begin() + 1, values_.begin() + finite_codes_ - 1, size) - values_.begin();
  const float middle = (values_[above - 1] + values_[above]) / 2;
  const auto nearest = size > middle || (size == middle && above % 2 == 0) ? above : above - 1;
  return std::signbit(value) && !std::isnan(values_[nearest | sign_bit_]) ? nearest | sign_bit_ : nearest;
}

bool is_small_float(DType dtype) { return is_float(dtype) && bit_width(dtype) <= 8; }

const SmallFloat& small_float(DType dtype) {
  using enum SmallFloat::Specials;
  static const std::map<DType, SmallFloat> formats = {{DType::f8_e4m3fn, {4, 3, 7, last_is_nan}},
                                                      {DType::f8_e4m3fnuz, {4, 3, 8, negative_zero_is_nan}},
                                                      {DType::f8_e5m2, {5, 2, 15, as_in_ieee}},
                                                      {DType::f8_e5m2fnuz, {5, 2, 16, negative_zero_is_nan}},
                                                      {DType::f4_e2m1, {2, 1, 1, none}}};
  return formats.at(dtype);
}

}  // namespace layerscope
