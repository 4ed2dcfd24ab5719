#include "samples/mapped_array.h"

#include <sys/mman.h>

#include "files/npy.h"
#include "files/tensor_file.h"

namespace layerscope {
namespace {

std::optional<Tensor> view_elements(const MappedFile& file, size_t offset, DType dtype, const Shape& shape) {
  // The readers tidy booleans and unpack 4-bit values.
  if (dtype == DType::boolean || bit_width(dtype) < 8 || offset % element_size(dtype) != 0) return std::nullopt;
  return Tensor(dtype, shape, file.bytes().data() + offset, file.owner());
}

}  // namespace

std::optional<Tensor> view_npy(const MappedFile& file, const std::string& origin) {
  const NpyHeader header = parse_npy_header(file.bytes(), file.bytes().size(), origin);
  if (header.big_endian || header.fortran_order) return std::nullopt;
  return view_elements(file, header.data_offset, header.dtype, header.shape);
}

std::optional<Tensor> view_raw(const MappedFile& file, DType dtype, const std::string& origin) {
  return view_elements(file, 0, dtype, raw_shape(file.bytes().size(), dtype, std::nullopt, origin));
}

Clip copy_out_of(const MappedFile& file, Clip clip) {
  return {clip.count, [file, at = std::move(clip.at)](size_t index) {
            TensorMap inputs = at(index);
            for (auto& [name, tensor] : inputs) {
              if (tensor.owner() == file.owner()) tensor = tensor.clone();
            }
            // Safe beside other readers, as a dropped page is read from the file again.
            madvise(const_cast<char*>(file.bytes().data()), file.bytes().size(), MADV_DONTNEED);
            return inputs;
          }};
}

}  // namespace layerscope
