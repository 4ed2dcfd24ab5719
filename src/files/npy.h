#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tensor/tensor.h"

namespace layerscope {

struct NpyHeader {
  DType dtype = DType::undefined;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
  size_t data_offset = 0;
};

// The first bytes of a .npy file, which say how long its header is.
inline constexpr size_t npy_prefix_bytes = 12;

bool looks_like_npy(std::string_view head);
size_t npy_data_offset(std::string_view prefix, const std::string& origin);
// `head` reaches at least to the data. Fails unless `file_size` is what the header promises.
NpyHeader parse_npy_header(std::string_view head, uint64_t file_size, const std::string& origin);
// The native, row-major tensor from elements as the file stores them, which it may change.
Tensor arrange_npy_data(Tensor stored, const NpyHeader& header);
void swap_byte_order(std::span<char> bytes, size_t width);

}  // namespace layerscope
