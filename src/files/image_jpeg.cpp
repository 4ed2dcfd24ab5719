#include <array>
#include <csetjmp>
#include <cstdio>
// jpeglib.h needs <cstdio> first, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include "base/error.h"
#include "files/image.h"
#include "files/image_codecs.h"

namespace layerscope {
namespace {

// Encoders write about ten scans, while a small file with thousands takes minutes to decode.
constexpr int most_jpeg_scans = 500;
constexpr int exif_marker = JPEG_APP0 + 1;

// JPEG files hold CMYK inverted, as Photoshop began.
Tensor rgb_from_inverted_cmyk(const Tensor& cmyk) {
  Tensor rgb(DType::u8, {cmyk.shape()[0], cmyk.shape()[1], 3});
  const auto from = cmyk.values<uint8_t>();
  const auto into = rgb.mutable_values<uint8_t>();
  for (size_t pixel = 0; pixel < into.size() / 3; ++pixel) {
    for (size_t c = 0; c < 3; ++c) {
      into[pixel * 3 + c] = static_cast<uint8_t>((from[pixel * 4 + c] * from[pixel * 4 + 3] + 127) / 255);
    }
  }
  return rgb;
}

class JpegReader {
 public:
  explicit JpegReader(std::string origin) : origin_(std::move(origin)) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  DecodedImage read(std::string_view bytes) {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&jpeg_, exif_marker, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
    });
    check_image_size(jpeg_.image_height, jpeg_.image_width, origin_);
    guarded([&] { jpeg_start_decompress(&jpeg_); });
    DecodedImage image{Tensor(DType::u8, {jpeg_.output_height, jpeg_.output_width, jpeg_.output_components}),
                       orientation()};
    guarded([&] { read_rows(static_cast<JSAMPROW>(image.pixels.mutable_data())); });
    if (jpeg_.out_color_space == JCS_CMYK) image.pixels = rgb_from_inverted_cmyk(image.pixels);
    return image;
  }

 private:
  void read_rows(JSAMPROW pixels) {
    const size_t stride = size_t{jpeg_.output_width} * static_cast<size_t>(jpeg_.output_components);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = pixels + jpeg_.output_scanline * stride;
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
  }

  int orientation() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(exif_prefix)) return exif_orientation(data);
    }
    return 1;
  }

  // libjpeg reports errors by longjmp, so `calls` must own nothing that needs destroying.
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) != 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
      fail("{}: is not a readable JPEG: {}", origin_, problem_);
    }
    calls();
  }

  [[noreturn]] static void give_up(j_common_ptr jpeg, const char* problem) {
    auto& reader = *static_cast<JpegReader*>(jpeg->client_data);
    reader.problem_ = problem;
    std::longjmp(reader.escape_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

  static void on_error(j_common_ptr jpeg) {
    std::array<char, JMSG_LENGTH_MAX> message{};
    jpeg->err->format_message(jpeg, message.data());
    give_up(jpeg, message.data());
  }

  // libjpeg would fill the missing part of a truncated file with grey.
  static void on_message(j_common_ptr jpeg, int /*level*/) {
    if (jpeg->err->msg_code == JWRN_JPEG_EOF || jpeg->err->msg_code == JWRN_HIT_MARKER) on_error(jpeg);
  }

  static void on_progress(j_common_ptr jpeg) {
    const auto& reader = *static_cast<JpegReader*>(jpeg->client_data);
    if (reader.jpeg_.input_scan_number > most_jpeg_scans) give_up(jpeg, "it has too many progressive scans");
  }

  std::string origin_;
  std::string problem_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
};

}  // namespace

DecodedImage decode_jpeg(std::string_view bytes, const std::string& origin) { return JpegReader(origin).read(bytes); }

}  // namespace layerscope
