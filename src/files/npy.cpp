#include "files/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "files/tensor_file.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DType>, 14> npy_types = {{
    {"f2", DType::f16},
    {"f4", DType::f32},
    {"f8", DType::f64},
    {"b1", DType::boolean},
    {"i1", DType::i8},
    {"i2", DType::i16},
    {"i4", DType::i32},
    {"i8", DType::i64},
    {"u1", DType::u8},
    {"u2", DType::u16},
    {"u4", DType::u32},
    {"u8", DType::u64},
    {"i1", DType::i4},
    {"u1", DType::u4},  // For writing only.
}};

// What follows "'key':" in the header's Python dictionary.
std::string_view npy_field(std::string_view dictionary, std::string_view key, const std::string& origin) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  if (colon == std::string_view::npos) fail("{}: the .npy header is damaged: it has no '{}'", origin, key);
  return trim(dictionary.substr(colon + 1));
}

void read_npy_type(std::string_view field, NpyHeader& header, const std::string& origin) {
  if (field.starts_with('[')) fail("{}: found an array of records, expected plain numbers", origin);
  std::string_view code = field.substr(std::min<size_t>(1, field.size()), 16);
  code = code.substr(0, code.find_first_of("'\""));
  header.big_endian = code.starts_with('>');
  code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
  if (code.starts_with('O')) {
    fail("{}: found pickled Python objects, expected numbers; save one numeric array, or several with numpy.savez",
         origin);
  }
  const auto* type = std::ranges::find(npy_types, code, &decltype(npy_types)::value_type::first);
  if (type == npy_types.end()) {
    fail("{}: found NumPy type '{}', expected floats of up to 64 bits, integers or booleans", origin, printable(code));
  }
  header.dtype = type->second;
}

Shape read_npy_shape(std::string_view field, const std::string& origin) {
  const size_t close = field.find(')');
  if (!field.starts_with('(') || close == std::string_view::npos) {
    fail("{}: the .npy header is damaged: its shape is not a tuple", origin);
  }
  Shape shape;
  for (std::string_view part : split(field.substr(1, close - 1), ',')) {
    if (part.ends_with('L')) part.remove_suffix(1);  // Python 2 wrote its long integers so.
    if (trim(part).empty()) continue;
    const std::optional<int64_t> size = parse_int(part);
    if (!size || *size < 0)
      fail("{}: the .npy header is damaged: '{}' is no size", origin, printable(part.substr(0, 40)));
    shape.push_back(*size);
  }
  if (shape.size() > limits::rank) fail("{}: found {} axes, above the limit of {}", origin, shape.size(), limits::rank);
  return shape;
}

size_t npy_length_bytes(std::string_view prefix) { return prefix[npy_magic.size()] == 1 ? 2 : 4; }

}  // namespace

bool looks_like_npy(std::string_view head) { return head.starts_with(npy_magic); }

size_t npy_data_offset(std::string_view prefix, const std::string& origin) {
  if (prefix.empty()) fail("{}: the file is empty, expected a NumPy array", origin);
  if (!looks_like_npy(prefix)) fail("{}: not a .npy file: it does not start with NumPy's signature", origin);
  if (prefix.size() < npy_prefix_bytes) fail("{}: truncated inside its .npy header", origin);
  const int version = static_cast<uint8_t>(prefix[npy_magic.size()]);
  if (version < 1 || version > 3) fail("{}: found .npy version {}, expected 1, 2 or 3", origin, version);
  const size_t start = npy_magic.size() + 2;
  size_t length = 0;
  for (size_t i = npy_length_bytes(prefix); i-- > 0;) length = length << 8 | static_cast<uint8_t>(prefix[start + i]);
  if (length > limits::header_bytes) {
    fail("{}: its header claims {} bytes, above the limit of {}", origin, length, limits::header_bytes);
  }
  return std::max(start + npy_length_bytes(prefix) + length, npy_prefix_bytes);
}

NpyHeader parse_npy_header(std::string_view head, uint64_t file_size, const std::string& origin) {
  NpyHeader header{.data_offset = npy_data_offset(head, origin)};
  if (std::min<uint64_t>(head.size(), file_size) < header.data_offset) {
    fail("{}: truncated inside its .npy header", origin);
  }
  const std::string_view dictionary = head.substr(0, header.data_offset).substr(8 + npy_length_bytes(head));
  read_npy_type(npy_field(dictionary, "descr", origin), header, origin);
  header.shape = read_npy_shape(npy_field(dictionary, "shape", origin), origin);
  header.fortran_order = npy_field(dictionary, "fortran_order", origin).starts_with("True");
  const uint64_t needed = stored_size(header.dtype, header.shape, origin);
  const uint64_t found = file_size - header.data_offset;
  if (found != needed) {
    fail("{}: found {} bytes of data, but {} {} needs {}; {}", origin, found, to_string(header.dtype),
         to_string(header.shape), needed,
         found < needed ? "the file is truncated" : "save one array to a file, or several with numpy.savez");
  }
  return header;
}

void swap_byte_order(std::span<char> bytes, size_t width) {
  for (size_t at = 0; at + width <= bytes.size(); at += width) std::ranges::reverse(bytes.subspan(at, width));
}

Tensor arrange_npy_data(Tensor stored, const NpyHeader& header) {
  if (header.big_endian) {
    swap_byte_order({static_cast<char*>(stored.mutable_data()), stored.bytes().size()}, element_size(header.dtype));
  }
  if (!header.fortran_order || stored.size() == 0) return stored;
  Permutation reversal(header.shape.size());
  std::iota(reversal.rbegin(), reversal.rend(), 0);
  return transpose(stored.reshaped(permuted(header.shape, reversal)), reversal);
}

Tensor parse_npy(std::string_view bytes, const std::string& origin) {
  const NpyHeader header = parse_npy_header(bytes, bytes.size(), origin);
  return arrange_npy_data(Tensor::from_bytes(header.dtype, header.shape, bytes.substr(header.data_offset)), header);
}

std::string npy_header(DType dtype, const Shape& shape) {
  const auto* type = std::ranges::find(npy_types, dtype, &decltype(npy_types)::value_type::second);
  if (type == npy_types.end()) fail("a .npy file cannot hold {}; convert it to float32", to_string(dtype));
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  element_size(dtype) == 1 ? '|' : '<', type->first, join(sizes, ", "), shape.size() == 1 ? "," : "");
  constexpr size_t prefix = 10;
  constexpr size_t alignment = 64;
  text.append(alignment - 1 - (prefix + text.size()) % alignment, ' ').push_back('\n');
  return std::string(npy_magic) +
         std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)} + text;
}

}  // namespace layerscope
