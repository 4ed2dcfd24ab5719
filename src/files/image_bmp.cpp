// By hand, as the libraries that read BMP are whole imaging suites, many times the size of the other codecs together.

#include <bit>

#include "base/error.h"
#include "files/image.h"
#include "files/image_codecs.h"

namespace layerscope {
namespace {

constexpr size_t bmp_file_header = 14;
constexpr size_t bmp_oldest_header = 12;  // With 16-bit sizes, and three bytes for each colour of the palette.
constexpr size_t bmp_header_with_alpha = 56;
enum BmpCompression : uint32_t { bmp_plain = 0, bmp_runs_of_bytes = 1, bmp_masks = 3 };

class BmpReader {
 public:
  BmpReader(std::string_view bytes, std::string origin) : bytes_(bytes), origin_(std::move(origin)) {}

  Tensor read() {
    const size_t header = number(bmp_file_header);
    const bool is_oldest = header == bmp_oldest_header;
    const int64_t width = is_oldest ? number(18, 2) : number(18);
    const int64_t signed_height = is_oldest ? int64_t{number(20, 2)} : static_cast<int32_t>(number(22));
    const int64_t height = std::abs(signed_height);
    const int64_t bits = number(is_oldest ? 24 : 28, 2);
    const uint32_t compression = is_oldest ? bmp_plain : number(30);
    check_image_size(height, width, origin_);
    const bool has_known_width = bits == 24 || (bits <= 32 && std::has_single_bit(static_cast<uint64_t>(bits)));
    const bool has_runs = compression == bmp_runs_of_bytes && bits == 8;
    if (!has_known_width || (compression != bmp_plain && compression != bmp_masks && !has_runs)) {
      fail("{}: is a rare kind of BMP file, with {} bits and compression {}. Convert it to PNG", origin_, bits,
           compression);
    }
    std::vector<uint32_t> masks =
        bits == 16 ? std::vector<uint32_t>{0x7C00, 0x3E0, 0x1F} : std::vector<uint32_t>{0xFF0000, 0xFF00, 0xFF};
    if (compression == bmp_masks) masks = {number(54), number(58), number(62)};
    if (compression == bmp_masks && header >= bmp_header_with_alpha && number(66) != 0) masks.push_back(number(66));

    const int64_t stride = (width * bits + 31) / 32 * 4;
    const std::string expanded = has_runs ? expand_runs(number(10), height, stride) : "";
    const std::string_view rows =
        has_runs ? expanded : part(number(10), (height - 1) * stride + (width * bits + 7) / 8);
    Tensor pixels(DType::u8, {height, width, std::ssize(masks)});
    uint8_t* into = pixels.mutable_values<uint8_t>().data();
    for (int64_t y = 0; y < height; ++y) {
      const std::string_view row = rows.substr((signed_height < 0 ? y : height - 1 - y) * stride);
      for (int64_t x = 0; x < width; ++x) {
        uint32_t color = 0;
        row.copy(reinterpret_cast<char*>(&color), (bits + 7) / 8, x * bits / 8);
        if (bits <= 8) {
          const uint32_t index = (color >> (8 - bits - x * bits % 8)) & ((1 << bits) - 1);
          color = number(bmp_file_header + header + index * (is_oldest ? 3 : 4), 3);
        }
        for (const uint32_t mask : masks) *into++ = mask == 0 ? 0 : uint64_t{color & mask} * 255 / mask;
      }
    }
    return pixels;
  }

 private:
  std::string_view part(size_t at, size_t size) const {
    if (at > bytes_.size() || size > bytes_.size() - at) fail("{}: is not a readable BMP file: it ends early", origin_);
    return bytes_.substr(at, size);
  }

  uint32_t number(size_t at, size_t size = 4) const {
    uint32_t value = 0;
    part(at, size).copy(reinterpret_cast<char*>(&value), size);
    return value;
  }

  // Pairs of a count and a value. After a count of 0 come the end of a row or of all, a jump, or plain values.
  std::string expand_runs(size_t at, size_t height, size_t stride) const {
    std::string rows(height * stride, '\0');
    for (size_t x = 0, y = 0; y < height;) {
      const size_t count = number(at++, 1);
      const size_t value = number(at++, 1);
      if (count > 0 || value > 2) {
        const std::string run = count > 0 ? std::string(count, static_cast<char>(value)) : std::string(part(at, value));
        if (x < stride) run.copy(&rows[y * stride + x], stride - x);
        x += run.size();
        if (count == 0) at += value + value % 2;
      } else if (value == 2) {
        x += number(at++, 1);
        y += number(at++, 1);
      } else {
        x = 0;
        y = value == 0 ? y + 1 : height;
      }
    }
    return rows;
  }

  std::string_view bytes_;
  std::string origin_;
};

}  // namespace

DecodedImage decode_bmp(std::string_view bytes, const std::string& origin) { return {BmpReader(bytes, origin).read()}; }

}  // namespace layerscope
