#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/io.h"
#include "files/npz.h"
#include "tensor/tensor.h"

namespace layerscope {

// Bytes that can be read at any place, from several threads, without holding a large file in memory.
class ByteStore {
 public:
  // Empty, for appending: in memory while it is small, then in a temporary file that has no name.
  ByteStore() = default;
  explicit ByteStore(const Path& path);

  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void read(uint64_t offset, std::span<char> bytes) const;
  // Up to `most` bytes.
  std::string read(uint64_t offset, size_t most) const;
  // The bytes in place, which saves copying them. Null where the system cannot do that, or they are in memory anyway.
  std::shared_ptr<const void> map(uint64_t offset, size_t length) const;

 private:
  void write(std::string_view bytes);

  std::string origin_;
  std::string memory_;
  std::shared_ptr<std::FILE> file_;
  uint64_t size_ = 0;
};

// A tensor of any size, left where it is until a part of it is needed.
struct StoredArray {
  ByteStore store;
  uint64_t data_offset = 0;
  DType dtype = DType::undefined;
  int64_t size = 0;
  std::optional<Shape> shape;  // Raw and text files have none.
  bool big_endian = false;
  bool fortran_order = false;

  // `count` elements as stored from `first` on, in native byte order.
  void read(int64_t first, int64_t count, void* elements) const;
  // The same as a flat tensor without a copy, if they are stored ready for use.
  std::optional<Tensor> map(int64_t first, int64_t count) const;
};

StoredArray open_raw(const Path& path, DType dtype);
StoredArray open_npy(const Path& path);
StoredArray open_npz_array(NpzArray array);
// As float64.
StoredArray open_text(const Path& path);

StoredArray store_tensor(const Tensor& tensor);

}  // namespace layerscope
