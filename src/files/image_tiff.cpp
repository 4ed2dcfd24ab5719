#include <tiffio.h>

#include <array>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/limits.h"
#include "files/byte_cursor.h"
#include "files/image.h"
#include "files/image_codecs.h"

namespace layerscope {
namespace {

class TiffReader {
 public:
  TiffReader(std::string_view bytes, std::string origin) : file_{bytes}, origin_(std::move(origin)) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                   TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxCumulatedMemAlloc(options.get(), limits::decompressed_bytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    const auto read = [](void* user, void* into, tmsize_t count) { return ByteCursor::of(user).read(into, count); };
    const auto write = [](void*, void*, tmsize_t) -> tmsize_t { return -1; };
    const auto seek = [](void* user, toff_t offset, int whence) -> toff_t {
      return ByteCursor::of(user).seek(offset, whence);
    };
    const auto close = [](void*) { return 0; };
    const auto size = [](void* user) -> toff_t { return ByteCursor::of(user).bytes.size(); };
    tiff_.reset(
        TIFFClientOpenExt("TIFF", "rm", &file_, read, write, seek, close, size, nullptr, nullptr, options.get()));
    check(tiff_ != nullptr);
  }

  // The first page, as other programs show it.
  DecodedImage read() {
    const int64_t height = tag<uint32_t>(TIFFTAG_IMAGELENGTH);
    const int64_t width = tag<uint32_t>(TIFFTAG_IMAGEWIDTH);
    check_image_size(height, width, origin_);
    const int bits = tag(TIFFTAG_BITSPERSAMPLE);
    const int channels = tag(TIFFTAG_SAMPLESPERPIXEL);
    if (bits > 16 || tag(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT || channels > 4) {
      fail("{}: holds signed, 32-bit or float pixels, or over 4 channels. Save it as .npy", origin_);
    }
    const bool is_plain = tag(TIFFTAG_PHOTOMETRIC) == (channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    const int orientation = tag(TIFFTAG_ORIENTATION);
    if (!is_plain || (bits != 8 && bits != 16)) return {read_as_rgba(height, width, orientation), orientation};
    Tensor pixels(bits == 8 ? DType::u8 : DType::u16, {height, width, channels});
    read_as_stored(pixels);
    return {pixels, orientation};
  }

 private:
  template <typename T = uint16_t>
  T tag(uint32_t name) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), name, &value);
    return value;
  }

  void check(bool succeeded) const {
    if (!succeeded) fail("{}: is not a readable TIFF file: {}", origin_, problem_.data());
  }

  // For palettes, YCbCr, CMYK and the like. It would cut 16 bits to 8, and multiply colours by their alpha.
  Tensor read_as_rgba(int64_t height, int64_t width, int orientation) const {
    Tensor pixels(DType::u8, {height, width, 4});
    check(TIFFReadRGBAImageOriented(tiff_.get(), width, height, static_cast<uint32_t*>(pixels.mutable_data()),
                                    orientation, 1) != 0);
    return pixels;
  }

  // A tile or a row may hold all channels, or one. Strips are read by rows, as libtiff fills all of a damaged strip.
  void read_as_stored(Tensor& pixels) const {
    const Shape& shape = pixels.shape();
    const bool is_tiled = TIFFIsTiled(tiff_.get()) != 0;
    const int64_t rows = is_tiled ? tag<uint32_t>(TIFFTAG_TILELENGTH) : 1;
    const int64_t columns = is_tiled ? tag<uint32_t>(TIFFTAG_TILEWIDTH) : shape[1];
    check_image_size(rows, columns, origin_);
    const int64_t planes = tag(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? shape[2] : 1;
    const int64_t step = shape[2] / planes * static_cast<int64_t>(element_size(pixels.dtype()));
    Tensor tile(DType::u8, {rows, columns, step});
    check((is_tiled ? TIFFTileSize(tiff_.get()) : TIFFScanlineSize(tiff_.get())) == std::ssize(tile.bytes()));
    const int64_t across = (shape[1] + columns - 1) / columns;
    const int64_t in_plane = (shape[0] + rows - 1) / rows * across;
    for (int64_t index = 0; index < planes * in_plane; ++index) {
      const int64_t top = index % in_plane / across * rows;
      const int64_t left = index % across * columns;
      const int64_t used_rows = std::min(rows, shape[0] - top);
      const auto plane = static_cast<uint16_t>(index / in_plane);
      check((is_tiled ? TIFFReadTile(tiff_.get(), tile.mutable_data(), left, top, 0, plane)
                      : TIFFReadScanline(tiff_.get(), tile.mutable_data(), top, plane)) > 0);
      for (int64_t y = 0; y < used_rows; ++y) {
        for (int64_t x = 0; x < std::min(columns, shape[1] - left); ++x) {
          const int64_t place = ((top + y) * shape[1] + left + x) * planes + plane;
          std::memcpy(static_cast<char*>(pixels.mutable_data()) + place * step, &tile.bytes()[(y * columns + x) * step],
                      step);
        }
      }
    }
  }

  static int on_error(TIFF* /*tiff*/, void* user, const char* /*module*/, const char* format, va_list arguments) {
    auto& problem = static_cast<TiffReader*>(user)->problem_;
    std::vsnprintf(problem.data(), problem.size(), format, arguments);
    return 1;
  }

  ByteCursor file_;
  std::string origin_;
  std::array<char, 200> problem_{"it is truncated or damaged"};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace

DecodedImage decode_tiff(std::string_view bytes, const std::string& origin) { return TiffReader(bytes, origin).read(); }

}  // namespace layerscope
