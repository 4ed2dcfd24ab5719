#pragma once

#include <vector>

#include "tensor/tensor.h"

namespace layerscope {

// Integers and floats of 8 bits or fewer are reached by rounding to even and saturating; NaN as an integer is 0.
// Shares the elements if the type is equal.
Tensor convert(const Tensor& tensor, DType dtype);
std::vector<double> to_doubles(const Tensor& tensor);
std::vector<int64_t> to_int64s(const Tensor& tensor);

// ONNX stores several 4-bit or 2-bit values in a byte, the first in the lowest bits. `packed` must be long enough.
Tensor unpack_bits(DType dtype, const Shape& shape, std::string_view packed);
// A tensor whose bytes are as ONNX stores this one's: itself, unless its type is that narrow.
Tensor packed_bits(const Tensor& tensor);

Tensor transpose(const Tensor& tensor, const Permutation& permutation);
// The leading `shape[i]` entries along each axis, which removes padding.
Tensor crop(const Tensor& tensor, const Shape& shape);

}  // namespace layerscope
