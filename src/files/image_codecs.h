#pragma once

#include <string>
#include <string_view>

#include "tensor/tensor.h"

namespace layerscope {

inline constexpr std::string_view exif_prefix{"Exif\0\0", 6};

struct DecodedImage {
  Tensor pixels;
  std::string exif;  // From its TIFF header on; empty if there is none.
};

DecodedImage decode_png(std::string_view bytes, const std::string& origin);
DecodedImage decode_jpeg(std::string_view bytes, const std::string& origin);

}  // namespace layerscope
