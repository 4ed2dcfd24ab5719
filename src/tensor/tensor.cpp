#include "tensor/tensor.h"

#include <algorithm>
#include <stdexcept>

#include "base/error.h"
#include "tensor/memory.h"

namespace layerscope {

Tensor::Tensor(DType dtype, Shape shape) : Tensor(dtype, std::move(shape), nullptr, nullptr) {
  void* block = allocate_block(size_ * element_size(dtype));
  owner_ = std::shared_ptr<void>(block, free_block);
  data_ = block;
}

Tensor::Tensor(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(static_cast<size_t>(element_count(shape_))),
      data_(data),
      owner_(std::move(owner)),
      opaque_kind_(nullptr) {
  if (element_size(dtype) == 0) fail("found a tensor of type {}, expected numbers", to_string(dtype));
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::fill_n(static_cast<char*>(tensor.mutable_data()), tensor.bytes().size(), 0);
  return tensor;
}

Tensor Tensor::from_bytes(DType dtype, Shape shape, std::string_view bytes) {
  const size_t needed = static_cast<size_t>(element_count(shape)) * element_size(dtype);
  if (bytes.size() != needed) {
    fail("found {} bytes, but {} {} needs {}", bytes.size(), to_string(dtype), to_string(shape), needed);
  }
  Tensor tensor(dtype, std::move(shape));
  std::ranges::copy(bytes, static_cast<char*>(tensor.mutable_data()));
  return tensor;
}

Tensor Tensor::opaque(const char* what, DType dtype, Shape shape, std::shared_ptr<const void> handle) {
  Tensor tensor;
  tensor.opaque_kind_ = what;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.owner_ = std::move(handle);
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (static_cast<size_t>(element_count(shape)) != size_) {
    fail("cannot read {} elements ({}) as shape {}", size_, to_string(shape_), to_string(shape));
  }
  Tensor view = *this;
  view.shape_ = std::move(shape);
  return view;
}

Tensor Tensor::clone() const { return is_numeric() ? from_bytes(dtype_, shape_, bytes()) : *this; }

void Tensor::check_width(size_t width) const {
  if (is_numeric() && width != element_size(dtype_)) {
    throw std::logic_error("a " + std::string(to_string(dtype_)) + " tensor was read as another type");
  }
}

bool is_copy_of(const Tensor& one, const Tensor& other) {
  return one.is_numeric() && one.dtype() == other.dtype() && one.shape() == other.shape() &&
         one.bytes() == other.bytes();
}

}  // namespace layerscope
