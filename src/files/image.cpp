#include "files/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>

#include <array>
#include "base/error.h"
#include "base/limits.h"
#include "files/image_codecs.h"

namespace layerscope {
namespace {

using ImageDecoder = DecodedImage (*)(std::string_view bytes, const std::string& origin);

ImageDecoder decoder_for(std::string_view head) {
  using namespace std::string_view_literals;
  const auto has = [&](size_t at, std::string_view mark) {
    return head.size() >= at && head.substr(at).starts_with(mark);
  };
  if (has(0, "\x89PNG")) return decode_png;
  if (has(0, "\xff\xd8")) return decode_jpeg;
  if (has(0, "RIFF") && has(8, "WEBP")) return decode_webp;
  if (has(0, "II*\0"sv) || has(0, "MM\0*"sv) || has(0, "II+\0"sv) || has(0, "MM\0+"sv)) return decode_tiff;
  return has(0, "BM") && has(15, "\0\0\0"sv) ? decode_bmp : nullptr;
}

Tensor turn_upright(const Tensor& image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const bool swap_axes = orientation >= 5;
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t height = image.shape()[0];
  const int64_t width = image.shape()[1];
  Tensor upright(image.dtype(), {swap_axes ? width : height, swap_axes ? height : width, image.shape()[2]});
  const size_t pixel_bytes = static_cast<size_t>(image.shape()[2]) * element_size(image.dtype());
  const char* from = image.bytes().data();
  char* into = static_cast<char*>(upright.mutable_data());
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, from += pixel_bytes) {
      const int64_t new_y = mirror_y ? height - 1 - y : y;
      const int64_t new_x = mirror_x ? width - 1 - x : x;
      const int64_t place = swap_axes ? new_x * height + new_y : new_y * width + new_x;
      std::memcpy(into + static_cast<size_t>(place) * pixel_bytes, from, pixel_bytes);
    }
  }
  return upright;
}

template <typename Level>
void convert_channels(std::span<const Level> from, size_t had, std::span<Level> into, size_t wanted) {
  const bool has_color = had >= 3;
  for (size_t pixel = 0; pixel < from.size() / had; ++pixel) {
    const Level* old = &from[pixel * had];
    Level* made = &into[pixel * wanted];
    if (wanted == 1) {
      // BT.601's 0.299, 0.587 and 0.114 in 16-bit fixed point.
      made[0] = has_color
                    ? static_cast<Level>((old[0] * 19595ULL + old[1] * 38470ULL + old[2] * 7471ULL + 0x8000) >> 16)
                    : old[0];
      continue;
    }
    for (size_t c = 0; c < 3; ++c) made[c] = old[has_color ? c : 0];
    if (wanted == 4) made[3] = had % 2 == 0 ? old[had - 1] : std::numeric_limits<Level>::max();
  }
}

}  // namespace

void check_image_size(int64_t height, int64_t width, const std::string& origin) {
  if (height < 1 || width < 1 || height > limits::image_pixels / width) {
    fail("{}: the image would be {}x{}; expected from 1 to {} pixels", origin, height, width, limits::image_pixels);
  }
}

int exif_orientation(std::string_view exif) {
  const std::string block = std::string(exif.starts_with(exif_prefix) ? "" : exif_prefix).append(exif);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  return entry != nullptr && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(data.get())) : 1;
}

bool is_image_extension(std::string_view extension) {
  return std::ranges::count(std::array{".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp"}, extension) > 0;
}

bool looks_like_image(std::string_view head) { return decoder_for(head) != nullptr; }

Tensor parse_image(std::string_view bytes, const std::string& origin) {
  const ImageDecoder decode = decoder_for(bytes);
  if (decode == nullptr) {
    fail("{}: {} a PNG, JPEG, WebP, TIFF or BMP file. Convert it to one of them", origin,
         bytes.empty() ? "is empty, not" : "is not");
  }
  const DecodedImage image = decode(bytes, origin);
  return turn_upright(image.pixels, image.orientation);
}

Tensor with_channels(const Tensor& image, int64_t channels) {
  if (image.shape()[2] == channels) return image;
  Tensor converted(image.dtype(), {image.shape()[0], image.shape()[1], channels});
  const auto had = static_cast<size_t>(image.shape()[2]);
  const auto wanted = static_cast<size_t>(channels);
  if (image.dtype() == DType::u8) {
    convert_channels(image.values<uint8_t>(), had, converted.mutable_values<uint8_t>(), wanted);
  } else {
    convert_channels(image.values<uint16_t>(), had, converted.mutable_values<uint16_t>(), wanted);
  }
  return converted;
}

}  // namespace layerscope
