#pragma once

#include <optional>

#include "files/stored_array.h"
#include "stats/figures.h"
#include "tensor/encoding.h"

namespace layerscope {

// How one side's stored elements become values at the indices of a shape that both sides share.
struct TiledSide {
  const StoredArray* array = nullptr;
  Shape strides;                     // In stored elements, for each shared axis.
  std::optional<Encoding> encoding;  // With several scales, a stored element's channel changes every `channel_run`.
  int64_t channel_run = 1;
  std::optional<DType> rounded_to;  // Text does not say what type it was printed from.
};

// Reads both sides in tiles that are quick to fetch from either, so that memory is bounded in any pair of layouts. With
// `by_bits`, elements mismatch if their bits do; both sides must then have one type.
Figures compare_in_tiles(const Shape& shape, const TiledSide& reference, const TiledSide& target, bool by_bits);

}  // namespace layerscope
