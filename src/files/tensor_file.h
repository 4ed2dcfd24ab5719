#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <functional>
#include "base/io.h"
#include "tensor/tensor.h"

namespace layerscope {

// `origin` names the file in messages. Big-endian and Fortran-order data come back native and row-major.
Tensor parse_npy(std::string_view bytes, const std::string& origin);
Tensor read_npy(const Path& path);
// By array name, without ".npy". An array that is not `wanted` is not opened, and stands there as a missing tensor.
TensorMap read_npz(const Path& path, const std::function<bool(const std::string&)>& wanted = nullptr);
// Headerless and little-endian. Without a shape the tensor is flat.
Tensor read_raw(const Path& path, DType dtype, const std::optional<Shape>& shape = std::nullopt);
// Numbers as people and tools save them, as a flat float64 tensor.
Tensor read_text_tensor(const Path& path);
Tensor parse_text_tensor(std::string_view bytes, const std::string& origin);

// The bytes that a tensor takes in a file. Fails past the limits.
uint64_t stored_size(DType dtype, const Shape& shape, const std::string& origin);
// The shape of a headerless file: `shape`, which must fit its size, or else flat.
Shape raw_shape(uint64_t file_size, DType dtype, const std::optional<Shape>& shape, const std::string& origin);

// What goes before a tensor's bytes to make a .npy file.
std::string npy_header(DType dtype, const Shape& shape);
// One number on each line, with enough digits to read back exactly.
std::string format_text_tensor(const Tensor& tensor);

}  // namespace layerscope
