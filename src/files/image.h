#pragma once

#include <string>
#include <string_view>

#include "tensor/tensor.h"

// An image is a uint8 or uint16 tensor of height x width x channels: grey, grey and alpha, RGB or RGBA.
namespace layerscope {

// In lower case, with its dot.
bool is_image_extension(std::string_view extension);
bool looks_like_image(std::string_view head);
// A PNG, JPEG, WebP, TIFF or BMP file, told by content and turned upright. `origin` names the file in messages.
Tensor parse_image(std::string_view bytes, const std::string& origin);

// A PNG's stored numbers, as a mask needs them: a palette's indices, and grey levels that are not stretched.
Tensor parse_png_levels(std::string_view bytes, const std::string& origin);

// `data:` URLs of uint8 images: a JPEG of 1 or 3 channels, and a PNG of 4.
std::string jpeg_url(const Tensor& image);
std::string png_url(const Tensor& image);

// To 1, 3 or 4 channels. Alpha is dropped or made opaque, and grey is ITU-R BT.601 luma.
Tensor with_channels(const Tensor& image, int64_t channels);

enum class Interpolation { nearest, bilinear, bicubic, lanczos, area };
// With `antialias` this follows Pillow, and without it OpenCV.
Tensor resize_image(const Tensor& image, int64_t height, int64_t width, Interpolation interpolation, bool antialias);

// Fails unless an image of this size is within the limits.
void check_image_size(int64_t height, int64_t width, const std::string& origin);

}  // namespace layerscope
