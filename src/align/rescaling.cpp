#include <algorithm>

#include "align/alignment.h"
#include "tensor/convert.h"

namespace layerscope {

Rescaling Rescaling::inverse() const {
  Rescaling result = *this;
  for (size_t c = 0; c < gain.size(); ++c) {
    result.gain[c] = 1 / gain[c];
    result.offset.at(c) = -offset[c] / gain[c];
  }
  return result;
}

bool Rescaling::shifts() const {
  return std::ranges::any_of(offset, [](double value) { return value != 0; });
}

Tensor rescaled(const Tensor& tensor, const std::optional<Rescaling>& rescaling) {
  if (!rescaling || !tensor.is_numeric() || rescaling->axis >= std::ssize(tensor.shape())) return tensor;
  const auto [outer, size, inner] = split_at(tensor.shape(), rescaling->axis);
  const int64_t count = std::ssize(rescaling->gain);
  if (count != 1 && count != size) return tensor;
  Tensor result = convert(tensor, DType::f32).clone();
  const std::span<float> values = result.mutable_values<float>();
  for (int64_t row = 0; row < outer * size; ++row) {
    const auto gain = static_cast<float>(rescaling->gain[row % count]);
    const auto offset = static_cast<float>(rescaling->offset.at(row % count));
    for (float& value : values.subspan(row * inner, inner)) value = gain * value + offset;
  }
  return result;
}

}  // namespace layerscope
