#include "files/stored_array.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/mapping.h"
#include "base/progress.h"
#include "files/number_text.h"
#include "files/tensor_file.h"

namespace layerscope {
namespace {

constexpr size_t most_in_memory = size_t{4} << 20;

std::shared_ptr<std::FILE> open_stream(const Path& path, const char* mode) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) fail("{}: cannot open it: {}", path.string(), std::strerror(errno));
  return {file, [](std::FILE* opened) { std::fclose(opened); }};
}

StoredArray with_header(ByteStore store, uint64_t data_offset, const NpyHeader& header) {
  return {std::move(store), data_offset,       header.dtype,        element_count(header.shape),
          header.shape,     header.big_endian, header.fortran_order};
}

}  // namespace

ByteStore::ByteStore(const Path& path) : origin_(path.string()) {
  if (std::filesystem::is_other(path)) fail("{}: found a pipe or a device, expected a regular file", origin_);
  file_ = open_stream(path, "rbe");
  size_ = std::filesystem::file_size(path);
}

void ByteStore::append(std::string_view bytes) {
  size_ += bytes.size();
  if (size_ <= most_in_memory) {
    memory_ += bytes;
    return;
  }
  if (!file_) {
    const TempFolder folder;
    origin_ = folder.path().parent_path().string();
    file_ = open_stream(folder.path() / "array", "w+be");
    write(std::exchange(memory_, {}));
  }
  write(bytes);
}

void ByteStore::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() || std::fflush(file_.get()) != 0) {
    fail("{}: cannot write a temporary file: {}; set TMPDIR to a folder with room", origin_, std::strerror(errno));
  }
}

void ByteStore::read(uint64_t offset, std::span<char> bytes) const {
  if (!file_) {
    memory_.copy(bytes.data(), bytes.size(), offset);
    return;
  }
  while (!bytes.empty()) {
    const ssize_t got = pread(fileno(file_.get()), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) fail("{}: cannot read it: {}", origin_, got == 0 ? "it has become shorter" : std::strerror(errno));
    offset += got;
    bytes = bytes.subspan(got);
  }
}

std::string ByteStore::read(uint64_t offset, size_t most) const {
  std::string bytes(std::min<uint64_t>(most, size_ - offset), '\0');
  read(offset, bytes);
  return bytes;
}

std::shared_ptr<const void> ByteStore::map(uint64_t offset, size_t length) const {
  return file_ ? map_file(fileno(file_.get()), offset, length, origin_, Paging::at_once) : nullptr;
}

std::optional<Tensor> StoredArray::map(int64_t first, int64_t count) const {
  const size_t width = element_size(dtype);
  if (big_endian || data_offset % width != 0) return std::nullopt;
  const std::shared_ptr<const void> mapping = store.map(data_offset + first * width, count * width);
  return mapping ? std::optional(Tensor(dtype, {count}, mapping.get(), mapping)) : std::nullopt;
}

void StoredArray::read(int64_t first, int64_t count, void* elements) const {
  const size_t width = element_size(dtype);
  const std::span bytes(static_cast<char*>(elements), count * width);
  store.read(data_offset + first * width, bytes);
  if (big_endian) swap_byte_order(bytes, width);
}

StoredArray open_raw(const Path& path, DType dtype) {
  ByteStore store(path);
  const int64_t size = raw_shape(store.size(), dtype, std::nullopt, path.string())[0];
  return {.store = std::move(store), .dtype = dtype, .size = size};
}

StoredArray open_npy(const Path& path) {
  ByteStore store(path);
  const size_t data_offset = npy_data_offset(store.read(0, npy_prefix_bytes), path.string());
  const NpyHeader header = parse_npy_header(store.read(0, data_offset), store.size(), path.string());
  return with_header(std::move(store), data_offset, header);
}

StoredArray open_npz_array(NpzArray array) {
  ByteStore store;
  std::string piece;
  for (uint64_t left = array.checked_size(); left > 0; left -= piece.size()) {
    throw_if_cancelled();
    piece.resize(std::min<uint64_t>(left, size_t{1} << 18));
    array.read(piece);
    store.append(piece);
  }
  return with_header(std::move(store), 0, array.header());
}

StoredArray open_text(const Path& path) {
  const ByteStore text(path);
  NumberTextReader reader(path.string());
  StoredArray array{.dtype = DType::f64};
  std::string piece;
  std::vector<double> values;
  for (uint64_t at = 0; at < text.size(); at += piece.size()) {
    throw_if_cancelled();
    piece.resize(std::min<uint64_t>(text.size() - at, NumberTextReader::piece_bytes));
    text.read(at, piece);
    values.clear();
    reader.read(piece, at + piece.size() == text.size(), values);
    array.store.append({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)});
    array.size += std::ssize(values);
  }
  return array;
}

StoredArray store_tensor(const Tensor& tensor) {
  ByteStore store;
  store.append(tensor.bytes());
  return with_header(std::move(store), 0, {.dtype = tensor.dtype(), .shape = tensor.shape()});
}

}  // namespace layerscope
