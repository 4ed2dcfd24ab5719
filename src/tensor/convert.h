#pragma once

#include <vector>

#include "tensor/tensor.h"

namespace layerscope {

// Integers are reached by rounding to even and saturating, with NaN as 0. Shares the elements if the type is equal.
Tensor convert(const Tensor& tensor, DType dtype);
std::vector<double> to_doubles(const Tensor& tensor);
std::vector<int64_t> to_int64s(const Tensor& tensor);

// ONNX stores two 4-bit values in a byte, the first in the low half. `packed` must be long enough.
Tensor unpack_nibbles(DType dtype, const Shape& shape, std::string_view packed);
std::string pack_nibbles(const Tensor& tensor);

Tensor transpose(const Tensor& tensor, const Permutation& permutation);
// The leading `shape[i]` entries along each axis, which removes padding.
Tensor crop(const Tensor& tensor, const Shape& shape);

}  // namespace layerscope
