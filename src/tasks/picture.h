#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace layerscope {

// A tensor that holds one picture, in either layout.
struct PictureShape {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  bool channels_first = true;
};
std::optional<PictureShape> picture_shape(const Shape& shape);

// These return `data:` URLs of small pictures.

// A picture as itself, and a waveform or a spectrum as a spectrogram. The levels of `like`, which has the same shape,
// span black to white, so that two sides compare. Empty for a tensor that is none of these.
std::optional<std::string> draw_tensor(const Tensor& tensor, const Tensor& like, bool is_bgr);
// A colour for each class, with class 0 left clear.
std::string draw_classes(const std::vector<int64_t>& classes, int64_t height, int64_t width);

}  // namespace layerscope
