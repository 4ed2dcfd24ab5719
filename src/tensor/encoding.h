#pragma once

#include <utility>
#include <vector>

#include "base/fields.h"
#include "tensor/tensor.h"

namespace layerscope {

// How real numbers are stored: real = (code - zero_point) * scale, as in ONNX. A float16 or bfloat16 tensor has an
// encoding with that type and no scale.
struct Encoding {
  DType dtype = DType::u8;
  // One value, one for each entry along `axis`, or one for each block (in the tensor's shape, with `axis` shortened).
  std::vector<double> scale;
  // As many as scales, or one for all, or none for 0.
  std::vector<int64_t> zero_point;
  int64_t axis = 1;
  int64_t block_size = 0;
  LAYERSCOPE_FIELDS(dtype, scale, zero_point, axis, block_size);

  static Encoding per_tensor(DType dtype, double scale, int64_t zero_point = 0) {
    return {.dtype = dtype, .scale = {scale}, .zero_point = {zero_point}};
  }

  bool is_affine() const { return !scale.empty(); }
  bool is_per_tensor() const { return scale.size() == 1; }
  int64_t zero_point_at(size_t index) const;
  // The real values of the lowest and highest code of one scale, or of the float type.
  std::pair<double, double> range(size_t index = 0) const;
  bool operator==(const Encoding&) const = default;
};

// As ONNX's QuantizeLinear and DequantizeLinear compute them. The real side is float32.
Tensor quantize(const Tensor& real, const Encoding& encoding);
Tensor dequantize(const Tensor& codes, const Encoding& encoding);
// What an honest encoder would make of `real`.
Tensor round_trip(const Tensor& real, const Encoding& encoding);

}  // namespace layerscope
