#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace layerscope {

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::f32;
  if constexpr (std::is_same_v<T, double>) return DType::f64;
  if constexpr (std::is_same_v<T, int8_t>) return DType::i8;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::u8;
  if constexpr (std::is_same_v<T, int16_t>) return DType::i16;
  if constexpr (std::is_same_v<T, uint16_t>) return DType::u16;
  if constexpr (std::is_same_v<T, int32_t>) return DType::i32;
  if constexpr (std::is_same_v<T, uint32_t>) return DType::u32;
  if constexpr (std::is_same_v<T, int64_t>) return DType::i64;
  if constexpr (std::is_same_v<T, uint64_t>) return DType::u64;
  return DType::undefined;
}

// A dense row-major array. Copies are cheap and share their elements, so only whoever allocated them may write.
class Tensor {
 public:
  Tensor() = default;
  // Allocates, without initialising.
  Tensor(DType dtype, Shape shape);
  // Views `data`, which `owner` keeps alive and which is aligned for the type.
  Tensor(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner);

  static Tensor zeros(DType dtype, Shape shape);
  // Copies; fails unless `bytes` has exactly the size of the shape.
  static Tensor from_bytes(DType dtype, Shape shape, std::string_view bytes);
  template <typename T>
  static Tensor from(Shape shape, const std::vector<T>& values) {
    return from_bytes(dtype_of<T>(), std::move(shape),
                      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }
  // Stands for a value without numbers to compare. `what` completes "it is ...": "a sequence", "strings".
  // `handle` is for the layer that made it.
  static Tensor opaque(const char* what, DType dtype = DType::undefined, Shape shape = {},
                       std::shared_ptr<const void> handle = nullptr);

  // False for a default or an opaque tensor.
  bool is_numeric() const { return opaque_kind_ == nullptr; }
  const char* opaque_kind() const { return opaque_kind_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  size_t size() const { return size_; }
  std::string_view bytes() const { return {static_cast<const char*>(data_), size_ * element_size(dtype_)}; }

  // T must be as wide as an element: uint16_t for float16, uint8_t for bool.
  template <typename T>
  std::span<const T> values() const {
    check_width(sizeof(T));
    return {static_cast<const T*>(data_), size_};
  }
  template <typename T>
  std::span<T> mutable_values() {
    check_width(sizeof(T));
    return {static_cast<T*>(mutable_data()), size_};
  }
  void* mutable_data() { return const_cast<void*>(data_); }

  // The same elements under another shape of equal size.
  Tensor reshaped(Shape shape) const;
  Tensor clone() const;

 private:
  void check_width(size_t width) const;

  DType dtype_ = DType::undefined;
  Shape shape_;
  size_t size_ = 0;
  const void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  const char* opaque_kind_ = "missing";
};

// True if both hold numbers, with the same type, shape and bits.
bool is_copy_of(const Tensor& one, const Tensor& other);

using TensorMap = std::map<std::string, Tensor>;

}  // namespace layerscope
