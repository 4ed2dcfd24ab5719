#include "tensor/shape.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"

namespace layerscope {
namespace {

void check_permutation(const Permutation& permutation, size_t rank) {
  std::vector<bool> seen(rank);
  for (const int64_t axis : permutation) {
    if (axis >= 0 && axis < std::ssize(seen)) seen[axis] = true;
  }
  if (permutation.size() != rank || std::ranges::count(seen, false) != 0) {
    fail("an axis order for {} axes must name each of them once", rank);
  }
}

}  // namespace

bool is_fixed(const Shape& shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
}

int64_t element_count(const Shape& shape) {
  if (!is_fixed(shape)) fail("shape {} has a size that is not fixed", to_string(shape));
  int64_t count = 1;  // Of the sizes other than zero, so that no partial product can overflow either.
  bool empty = false;
  for (const int64_t size : shape) {
    empty = empty || size == 0;
    if (size > limits::elements / count) {
      fail("shape {} has more than the limit of {} elements", to_string(shape), limits::elements);
    }
    count *= std::max<int64_t>(size, 1);
  }
  return empty ? 0 : count;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : "x") + (size < 0 ? "?" : std::to_string(size));
  return text.empty() ? "scalar" : text;
}

Shape without_ones(const Shape& shape) {
  Shape kept = shape;
  std::erase(kept, 1);
  return kept;
}

Shape permuted(const Shape& shape, const Permutation& permutation) {
  check_permutation(permutation, shape.size());
  Shape result;
  for (const int64_t axis : permutation) result.push_back(shape[axis]);
  return result;
}

Permutation inverse(const Permutation& permutation) {
  check_permutation(permutation, permutation.size());
  Permutation result(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) result[permutation[axis]] = axis;
  return result;
}

AxisSplit split_at(const Shape& shape, int64_t axis) {
  const int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) fail("shape {} has no axis {}", to_string(shape), axis);
  if (axis < 0) axis += rank;
  return {element_count({shape.begin(), shape.begin() + axis}), shape[axis],
          element_count({shape.begin() + axis + 1, shape.end()})};
}

}  // namespace layerscope
