#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace layerscope {

// Row-major. In a declared shape, -1 is a size that is not fixed.
using Shape = std::vector<int64_t>;
// As in NumPy's transpose: axis i of the result is axis permutation[i] of the source.
using Permutation = std::vector<int64_t>;

bool is_fixed(const Shape& shape);
// Fails on a negative size, or above limits::elements.
int64_t element_count(const Shape& shape);
// "1x3x224x224", with "?" for a size that is not fixed, or "scalar".
std::string to_string(const Shape& shape);
Shape without_ones(const Shape& shape);
Shape permuted(const Shape& shape, const Permutation& permutation);
Permutation inverse(const Permutation& permutation);

// A shape seen as [outer, size, inner] around one axis, which may count from the end.
struct AxisSplit {
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};
AxisSplit split_at(const Shape& shape, int64_t axis);

}  // namespace layerscope
