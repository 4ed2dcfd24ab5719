#pragma once

#include <string>
#include <vector>

#include "target/target.h"

namespace layerscope::evidence {

// Bits, as axes of size 1 make several layouts one and the same.
namespace layout {
inline constexpr unsigned as_is = 1;
inline constexpr unsigned channels_last = 2;
inline constexpr unsigned channels_first = 4;
inline constexpr unsigned other = 8;
}  // namespace layout

// One way in which a dump may hold a reference tensor.
struct Form {
  struct Step {
    int64_t size = 1;
    int64_t stride = 1;
    bool operator==(const Step&) const = default;
  };

  DType dtype = DType::f32;
  Shape stored;
  Shape valid;
  Permutation permutation;  // Takes the stored axes to the reference's.
  unsigned layouts = layout::as_is;
  bool guessed_padding = false;
  std::vector<Step> steps;  // The way through the dump in the reference's order, innermost first.

  bool moves_elements() const;
  // Where the dump keeps the reference's element number `index`.
  int64_t offset(int64_t index) const;
  bool operator==(const Form& other) const { return dtype == other.dtype && steps == other.steps; }
};

// `wide` adds padding and rare orders of axes. They fit many sizes by chance, so they are tried last.
enum class Reach { usual, wide };

// Every form that the sizes and the declaration allow, likeliest first.
std::vector<Form> possible_forms(const TargetTensor& declared, const Tensor& dump, const Tensor& reference,
                                 Reach reach);

// "NHWC (channels last)".
std::string layout_name(const Form& form);

}  // namespace layerscope::evidence
