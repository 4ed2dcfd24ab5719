#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace layerscope {

// Numbered as in ONNX. Types without a name here (complex, E8M0) keep their ONNX number.
enum class DType : int {
  undefined = 0,
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  string = 8,
  boolean = 9,
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16,
  f8_e4m3fn = 17,
  f8_e4m3fnuz = 18,
  f8_e5m2 = 19,
  f8_e5m2fnuz = 20,
  u4 = 21,
  i4 = 22,
  f4_e2m1 = 23,
  u2 = 25,
  i2 = 26,
};

// NumPy's spelling: "float32", "uint8", "bool".
std::string_view to_string(DType dtype);
// Also takes short forms such as "f32", "fp16", "u8", "s16" and "float".
bool parse_name(std::string_view name, DType& dtype);

// Bytes per element in a Tensor, where a narrower value takes a whole byte. 0 for types that a Tensor cannot hold.
size_t element_size(DType dtype);
bool is_float(DType dtype);
bool is_integer(DType dtype);
int bit_width(DType dtype);
// The lowest and highest finite values.
std::pair<double, double> value_range(DType dtype);

// The nearest type that NumPy has, which holds every value of this one.
DType numpy_type(DType dtype);

uint16_t float_to_half(float value);
float half_to_float(uint16_t bits);
uint16_t float_to_bfloat(float value);
float bfloat_to_float(uint16_t bits);

}  // namespace layerscope
