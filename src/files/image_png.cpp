#include <png.h>

#include <cstring>

#include "base/error.h"
#include "files/image.h"
#include "files/image_codecs.h"

namespace layerscope {
namespace {

class PngReader {
 public:
  PngReader(std::string_view bytes, std::string origin)
      : rest_(bytes),
        origin_(std::move(origin)),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, on_read);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  // `widen` says how values of fewer than 8 bits, and a palette, become bytes.
  DecodedImage read(void (*widen)(png_structrp)) {
    guarded([&] { png_read_info(png_, info_); });
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    check_image_size(height, width, origin_);
    guarded([&] {
      widen(png_);
      png_set_swap(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const DType dtype = png_get_bit_depth(png_, info_) == 16 ? DType::u16 : DType::u8;
    DecodedImage image{Tensor(dtype, {height, width, png_get_channels(png_, info_)})};
    std::vector<png_bytep> rows(static_cast<size_t>(height));
    const size_t stride = png_get_rowbytes(png_, info_);
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = static_cast<png_bytep>(image.pixels.mutable_data()) + y * stride;
    guarded([&] {
      png_read_image(png_, rows.data());
      png_read_end(png_, info_);
    });
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) != 0)
      image.orientation = exif_orientation({reinterpret_cast<const char*>(exif), size});
    return image;
  }

 private:
  // libpng reports errors by longjmp, so `calls` must own nothing that needs destroying.
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
      fail("{}: is not a readable PNG: {}", origin_, problem_);
    }
    calls();
  }

  static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->problem_ = message;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep into, size_t size) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "the file ends early");
    std::memcpy(into, rest.data(), size);
    rest.remove_prefix(size);
  }

  std::string_view rest_;
  std::string origin_;
  std::string problem_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

DecodedImage decode_png(std::string_view bytes, const std::string& origin) {
  return PngReader(bytes, origin).read(png_set_expand);
}

Tensor parse_png_levels(std::string_view bytes, const std::string& origin) {
  return PngReader(bytes, origin).read(png_set_packing).pixels;
}

}  // namespace layerscope
