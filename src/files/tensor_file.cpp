#include "files/tensor_file.h"

#include <fmt/format.h>

#include "base/error.h"
#include "files/number_text.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

template <typename T>
std::string one_on_each_line(const Tensor& tensor) {
  const Tensor converted = convert(tensor, dtype_of<T>());
  std::string text;
  for (const T value : converted.values<T>()) fmt::format_to(std::back_inserter(text), "{}\n", value);
  return text;
}

}  // namespace

uint64_t stored_size(DType dtype, const Shape& shape, const std::string& origin) {
  try {
    return static_cast<uint64_t>(element_count(shape)) * element_size(dtype);
  } catch (const Error& error) {
    fail("{}: {}", origin, error.what());
  }
}

Shape raw_shape(uint64_t file_size, DType dtype, const std::optional<Shape>& shape, const std::string& origin) {
  const size_t width = element_size(dtype);
  if (width == 0) fail("{}: cannot read raw values of type {}", origin, to_string(dtype));
  const Shape found = shape.value_or(Shape{static_cast<int64_t>(file_size / width)});
  const uint64_t needed = stored_size(dtype, found, origin);
  if (needed == file_size) return found;
  if (!shape) {
    fail("{}: found {} bytes, which is no whole number of {} values; check the type, and that the file is complete",
         origin, file_size, to_string(dtype));
  }
  fail("{}: found {} bytes, but {} {} needs {}; check the type and shape, and that the file is complete", origin,
       file_size, to_string(dtype), to_string(found), needed);
}

Tensor read_npy(const Path& path) { return parse_npy(MappedFile(path).bytes(), path.string()); }

Tensor read_raw(const Path& path, DType dtype, const std::optional<Shape>& shape) {
  const MappedFile file(path);
  return Tensor::from_bytes(dtype, raw_shape(file.bytes().size(), dtype, shape, path.string()), file.bytes());
}

Tensor parse_text_tensor(std::string_view bytes, const std::string& origin) {
  NumberTextReader reader(origin);
  const auto values = std::make_shared<std::vector<double>>();
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, NumberTextReader::piece_bytes);
    bytes.remove_prefix(piece.size());
    reader.read(piece, bytes.empty(), *values);
  }
  return {DType::f64, {std::ssize(*values)}, values->data(), values};
}

Tensor read_text_tensor(const Path& path) { return parse_text_tensor(MappedFile(path).bytes(), path.string()); }

std::string format_text_tensor(const Tensor& tensor) {
  if (tensor.dtype() == DType::f64) return one_on_each_line<double>(tensor);
  if (tensor.dtype() == DType::u64) return one_on_each_line<uint64_t>(tensor);
  return is_float(tensor.dtype()) ? one_on_each_line<float>(tensor) : one_on_each_line<int64_t>(tensor);
}

}  // namespace layerscope
