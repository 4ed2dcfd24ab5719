#pragma once

#include <vector>

#include "align/alignment.h"

namespace layerscope::structure {

// A few hundred elements at places that depend only on the tensor's size.
using Sketch = std::vector<double>;
Sketch sketch_of(const Tensor& tensor);

// How well `target` reproduces the variation of `reference`, in dB. An unrelated tensor scores 0 or less.
double fit_db(const Sketch& reference, const Sketch& target);
// A fit that chance does not give, and that every usable quantization reaches.
inline constexpr double convincing_fit_db = 6;
// Twice as close: enough to prefer one reading over another.
inline constexpr double clear_margin_db = 6;

// From 0 (unrelated) to 1 (equal). Unlike fit_db, it also works for single numbers.
double closeness(const Sketch& a, const Sketch& b);

struct Orientation {
  Reading reading;  // Without a decoding.
  double fit_db = 0;
};
// Among the axis orders that give the reference's shape, and a plain reshape, the one whose values fit best.
// The target's own order wins unless another is clearly better.
Orientation orient(const Tensor& reference, const Tensor& target);

}  // namespace layerscope::structure
