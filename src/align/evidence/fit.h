#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "align/evidence/forms.h"

namespace layerscope::evidence {

// One element of one probe sample, numbered in the reference's order.
struct Place {
  size_t sample = 0;
  int64_t index = 0;
};

// Tensors are compared at a few thousand places, whatever their size. Any first part of the list is spread evenly.
std::vector<Place> choose_places(const std::vector<size_t>& samples, int64_t elements);

// The values at the places; NaN where a sample has none.
using Picks = std::vector<float>;
Picks pick(const std::vector<Tensor>& samples, std::span<const Place> places);
// Samples that are not `bytes` long count as missing.
Picks pick(const std::vector<Tensor>& samples, size_t bytes, const Form& form, std::span<const Place> places);

struct Fit {
  // From 0 for equal values to 1 for unrelated ones. A gain or an offset raises it far less than noise of that size.
  double misfit = 1;
  double correlation = 0;
  double count = 0;
  bool constant = false;  // One side does not vary, so agreement says little.

  // The two are the same tensor beyond doubt, unless another fits better still.
  bool is_close() const;
  // They share more than chance explains.
  bool is_related() const;
};

// `codes` says that the dump's scale and zero point are unknown.
Fit measure_fit(const Picks& reference, const Picks& dump, bool codes);

// The first few picks, in a form that gives a rough fit with one short dot product.
class Sketch {
 public:
  static constexpr size_t length = 256;
  Sketch() = default;
  explicit Sketch(const Picks& picks);
  double misfit(const Sketch& dump, bool codes) const;
  // From the first few values: the misfit is at least this.
  double least_misfit(const Sketch& dump) const;

 private:
  std::array<float, 64> head_{};  // Of `unit_`, kept at hand.
  float head_energy_ = 0;
  std::vector<float> unit_;
  double count_ = 0;
  double mean_ = 0;
  double variance_ = 0;
};

// From 0 to 1: how alike the two distributions are, wherever the elements stand.
double resemblance(const Picks& reference, const Picks& dump, bool codes);
// True if the values lie on an even grid, as quantized ones do.
bool lies_on_grid(const Picks& picks);
// True if `rounded` follows from `values` alone, and keeps their order.
bool is_rounding_of(const Picks& rounded, const Picks& values);
bool holds_whole_numbers(const Picks& picks);
// False for bytes that make absurd numbers when read as this floating-point type.
bool has_sane_magnitudes(const Picks& picks);

// The scale and zero point that take `codes` nearest to the reference. Where the two are unrelated, those that give
// them the same mean and spread.
Encoding recover_encoding(const Picks& reference, const Picks& codes, DType dtype);

}  // namespace layerscope::evidence
