#include <algorithm>

#include "align/alignment.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// `shape` with its -1 settled so that it holds `count` elements, if it can.
std::optional<Shape> settle(Shape shape, int64_t count) {
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = count / std::max<int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != count) return std::nullopt;
  return shape;
}

}  // namespace

Tensor apply_reading(const Reading& reading, const Tensor& stored, const Shape& reference_shape) {
  if (!stored.is_numeric()) return stored;
  // An extra axis makes sure that a misfit is never taken for the reference's shape.
  const auto misfit = [&] {
    Shape shape(reference_shape.size() + 1, 1);
    shape.back() = static_cast<int64_t>(stored.size());
    return stored.reshaped(shape);
  };
  Tensor value = stored;
  if (reading.reinterpret) {
    const size_t width = element_size(*reading.reinterpret);
    if (width == 0 || stored.bytes().size() % width != 0) return misfit();
    value = Tensor(*reading.reinterpret, {static_cast<int64_t>(stored.bytes().size() / width)}, stored.bytes().data(),
                   stored.owner());
  }
  if (reading.stored_shape) {
    const std::optional<Shape> shape = settle(*reading.stored_shape, static_cast<int64_t>(value.size()));
    if (!shape) return misfit();
    value = value.reshaped(*shape);
  }
  if (reading.valid_shape) {
    if (!std::ranges::equal(*reading.valid_shape, value.shape(), std::less_equal{})) return misfit();
    value = crop(value, *reading.valid_shape);
  }
  if (reading.permutation) {
    // A flat dump has the reference's sizes, whatever they are in this sample.
    if (value.shape().size() == 1 && reading.permutation->size() == reference_shape.size() &&
        std::cmp_equal(value.size(), element_count(reference_shape))) {
      value = value.reshaped(permuted(reference_shape, inverse(*reading.permutation)));
    }
    if (reading.permutation->size() != value.shape().size()) return misfit();
    value = transpose(value, *reading.permutation);
  }
  if (reading.reshape && std::cmp_equal(value.size(), element_count(reference_shape))) {
    value = value.reshaped(reference_shape);
  }
  const bool decodable = reading.decoding && (reading.decoding->is_per_tensor() || value.shape() == reference_shape);
  return decodable ? dequantize(value, *reading.decoding) : value;
}

}  // namespace layerscope
