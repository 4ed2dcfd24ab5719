#pragma once

#include <string>
#include <string_view>

#include "tensor/tensor.h"

namespace layerscope {

inline constexpr std::string_view exif_prefix{"Exif\0\0", 6};

struct DecodedImage {
  Tensor pixels;
  int orientation = 1;  // 1 to 8, as EXIF and TIFF number them; 1 is upright.
};

// From EXIF data, with or without its prefix. 1 is also the answer for damaged metadata.
int exif_orientation(std::string_view exif);

DecodedImage decode_png(std::string_view bytes, const std::string& origin);
DecodedImage decode_jpeg(std::string_view bytes, const std::string& origin);
DecodedImage decode_webp(std::string_view bytes, const std::string& origin);
DecodedImage decode_tiff(std::string_view bytes, const std::string& origin);
DecodedImage decode_bmp(std::string_view bytes, const std::string& origin);

}  // namespace layerscope
