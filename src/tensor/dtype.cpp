#include "tensor/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "tensor/small_float.h"

namespace layerscope {
namespace {

struct TypeFacts {
  DType dtype;
  int bits;
  char kind;  // NumPy's letters.
  std::string_view name;
  std::string_view aliases;
};

constexpr std::array<TypeFacts, 24> type_facts = {{
    {DType::f32, 32, 'f', "float32", "f32 fp32 float"},
    {DType::u8, 8, 'u', "uint8", "u8"},
    {DType::i8, 8, 'i', "int8", "i8 s8"},
    {DType::u16, 16, 'u', "uint16", "u16"},
    {DType::i16, 16, 'i', "int16", "i16 s16"},
    {DType::i32, 32, 'i', "int32", "i32 s32"},
    {DType::i64, 64, 'i', "int64", "i64 s64"},
    {DType::boolean, 8, 'b', "bool", "boolean"},
    {DType::f16, 16, 'f', "float16", "f16 fp16 half"},
    {DType::f64, 64, 'f', "float64", "f64 fp64 double"},
    {DType::u32, 32, 'u', "uint32", "u32"},
    {DType::u64, 64, 'u', "uint64", "u64"},
    {DType::bf16, 16, 'f', "bfloat16", "bf16"},
    {DType::u4, 4, 'u', "uint4", "u4"},
    {DType::i4, 4, 'i', "int4", "i4 s4"},
    {DType::u2, 2, 'u', "uint2", "u2"},
    {DType::i2, 2, 'i', "int2", "i2 s2"},
    {DType::f8_e4m3fn, 8, 'f', "float8_e4m3fn", "float8e4m3fn e4m3"},
    {DType::f8_e4m3fnuz, 8, 'f', "float8_e4m3fnuz", "float8e4m3fnuz"},
    {DType::f8_e5m2, 8, 'f', "float8_e5m2", "float8e5m2 e5m2"},
    {DType::f8_e5m2fnuz, 8, 'f', "float8_e5m2fnuz", "float8e5m2fnuz"},
    {DType::f4_e2m1, 4, 'f', "float4_e2m1fn", "float4e2m1 e2m1"},
    {DType::string, 0, 'S', "string", ""},
    {DType::undefined, 0, '?', "unknown", ""},
}};

const TypeFacts& facts_of(DType dtype) {
  for (const TypeFacts& facts : type_facts) {
    if (facts.dtype == dtype) return facts;
  }
  return type_facts.back();
}

}  // namespace

std::string_view to_string(DType dtype) { return facts_of(dtype).name; }

bool parse_name(std::string_view name, DType& dtype) {
  const std::string lower = to_lower(trim(name));
  for (const TypeFacts& facts : type_facts) {
    bool matches = lower == facts.name;
    for (const std::string_view alias : split_words(facts.aliases)) matches = matches || lower == alias;
    if (matches) {
      dtype = facts.dtype;
      return true;
    }
  }
  return false;
}

size_t element_size(DType dtype) { return static_cast<size_t>(bit_width(dtype) + 7) / 8; }
bool is_float(DType dtype) { return facts_of(dtype).kind == 'f'; }
bool is_integer(DType dtype) { return facts_of(dtype).kind == 'i' || facts_of(dtype).kind == 'u'; }
int bit_width(DType dtype) { return facts_of(dtype).bits; }

std::pair<double, double> value_range(DType dtype) {
  const TypeFacts& facts = facts_of(dtype);
  if (facts.kind == 'b') return {0, 1};
  if (facts.kind == 'u') return {0, std::ldexp(1.0, facts.bits) - 1};
  if (facts.kind == 'i') return {-std::ldexp(1.0, facts.bits - 1), std::ldexp(1.0, facts.bits - 1) - 1};
  if (is_small_float(dtype)) return {-small_float(dtype).largest(), small_float(dtype).largest()};
  const double largest = dtype == DType::f16   ? 65504.0
                         : dtype == DType::f64 ? std::numeric_limits<double>::max()
                                               : std::numeric_limits<float>::max();
  return {-largest, largest};
}

DType numpy_type(DType dtype) {
  if (dtype == DType::bf16 || is_small_float(dtype)) return DType::f32;
  if (!is_integer(dtype) || bit_width(dtype) >= 8) return dtype;
  return value_range(dtype).first < 0 ? DType::i8 : DType::u8;
}

uint16_t float_to_half(float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); }
float half_to_float(uint16_t bits) { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

uint16_t float_to_bfloat(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);  // Ties to even.
}

float bfloat_to_float(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

}  // namespace layerscope
