// clang-format off: jpeglib.h needs FILE and size_t first.
#include <cstdio>
#include <jpeglib.h>
// clang-format on
#include <png.h>
#include <simdutf.h>

#include <cstdlib>
#include <memory>

#include "files/image.h"

namespace layerscope {
namespace {

std::string data_url(const std::string& type, const void* bytes, size_t size) {
  std::string text(simdutf::base64_length_from_binary(size), '\0');
  simdutf::binary_to_base64(static_cast<const char*>(bytes), size, text.data());
  return "data:image/" + type + ";base64," + text;
}

}  // namespace

std::string jpeg_url(const Tensor& image) {
  constexpr int quality = 85;
  const Shape& shape = image.shape();
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = shape[0];
  jpeg.image_width = shape[1];
  jpeg.input_components = static_cast<int>(shape[2]);
  jpeg.in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, quality, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  for (int64_t y = 0; y < shape[0]; ++y) {
    auto* row = const_cast<uint8_t*>(image.values<uint8_t>().data()) + y * shape[1] * shape[2];
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return data_url("jpeg", bytes, size);
}

std::string png_url(const Tensor& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.shape()[1]),
                .height = static_cast<png_uint_32>(image.shape()[0]),
                .format = PNG_FORMAT_RGBA};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.bytes().data(), 0, nullptr) == 0)
    throw std::bad_alloc();
  return data_url("png", bytes.data(), size);
}

}  // namespace layerscope
