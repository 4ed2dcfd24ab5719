#pragma once

#include <type_traits>

#include "base/error.h"
#include "tensor/encoding.h"

namespace layerscope {

// Calls visit(first, count, scale, stride) for runs of a tensor's elements, in order. Element `first + i` has the
// scale number `scale + i * stride`, and the stride is a compile-time 0 or 1, so that the visitor's loop vectorises.
template <typename Visitor>
void for_each_scale_run(const Shape& shape, const Encoding& encoding, const Visitor& visit) {
  constexpr std::integral_constant<size_t, 0> shared;
  constexpr std::integral_constant<size_t, 1> own;
  if (encoding.is_per_tensor()) return visit(0, element_count(shape), 0, shared);
  const auto [outer, size, inner] = split_at(shape, encoding.axis);
  const int64_t block = encoding.block_size;
  const int64_t blocks = block > 0 ? size / block + (size % block != 0 ? 1 : 0) : 0;
  const int64_t needed = block > 0 ? outer * blocks * inner : size;
  if (std::ssize(encoding.scale) != needed) {
    fail("found {} scales, but axis {} of shape {} needs {}", encoding.scale.size(), encoding.axis, to_string(shape),
         needed);
  }
  for (int64_t part = 0; part < outer; ++part) {
    const int64_t first = part * size * inner;
    if (inner == 1 && block <= 0) {
      visit(first, size, 0, own);
    } else if (inner == 1) {
      for (int64_t i = 0; i < blocks; ++i)
        visit(first + i * block, std::min(block, size - i * block), part * blocks + i, shared);
    } else if (block <= 0) {
      for (int64_t i = 0; i < size; ++i) visit(first + i * inner, inner, i, shared);
    } else {
      for (int64_t i = 0; i < size; ++i) visit(first + i * inner, inner, (part * blocks + i / block) * inner, own);
    }
  }
}

}  // namespace layerscope
