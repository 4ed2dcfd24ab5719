#include "align/evidence/forms.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace layerscope::evidence {
namespace {

constexpr size_t most_axes_shuffled = 4;
constexpr int64_t widest_alignment = 128;

// An order in which the reference's axes may be stored.
struct AxisOrder {
  Permutation axes;
  unsigned layouts = 0;
};

Permutation identity_order(size_t rank) {
  Permutation axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::vector<int64_t> long_axes(const Shape& shape) {
  std::vector<int64_t> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

std::vector<AxisOrder> axis_orders(const Shape& shape, Reach reach) {
  const Permutation same = identity_order(shape.size());
  std::vector<AxisOrder> orders{{same, layout::as_is}};
  if (shape.size() >= 3) {
    Permutation last = same;
    std::rotate(last.begin() + 1, last.begin() + 2, last.end());
    orders.push_back({last, layout::channels_last});
    orders.push_back({inverse(last), layout::channels_first});
  }
  const std::vector<int64_t> places = long_axes(shape);
  if (reach == Reach::usual || places.size() > most_axes_shuffled) return orders;
  for (std::vector<int64_t> shuffled = places; std::ranges::next_permutation(shuffled).found;) {
    Permutation axes = same;
    for (size_t i = 0; i < places.size(); ++i) axes[places[i]] = shuffled[i];
    orders.push_back({axes, layout::other});
  }
  return orders;
}

std::vector<Form::Step> steps_through(const Form& form) {
  std::vector<int64_t> strides(form.stored.size(), 1);
  for (size_t axis = strides.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * form.stored[axis];
  std::vector<Form::Step> steps;
  for (size_t i = form.permutation.size(); i-- > 0;) {
    const Form::Step step{form.valid[form.permutation[i]], strides[form.permutation[i]]};
    if (step.size == 1) continue;
    if (!steps.empty() && steps.back().size * steps.back().stride == step.stride) {
      steps.back().size *= step.size;
    } else {
      steps.push_back(step);
    }
  }
  return steps;
}

void add_form(std::vector<Form>& forms, Form form) {
  form.steps = steps_through(form);
  const auto known = std::ranges::find(forms, form);
  if (known == forms.end()) {
    forms.push_back(std::move(form));
  } else if (form.layouts != layout::other) {
    known->layouts |= form.layouts;
  }
}

// The permutation of `own`'s axes that undoes `order`, where the two shapes differ at most in axes of size 1.
Permutation permutation_of_own_axes(const Shape& own, const Shape& reference, const Permutation& order) {
  if (own == permuted(reference, order)) return inverse(order);
  const std::vector<int64_t> places = long_axes(own);
  std::vector<std::pair<int64_t, int64_t>> homes;  // The reference's axis, and ours.
  for (const int64_t axis : order) {
    if (reference[axis] != 1) homes.emplace_back(axis, places[homes.size()]);
  }
  std::ranges::sort(homes);
  Permutation permutation = identity_order(own.size());
  for (size_t i = 0; i < places.size(); ++i) permutation[places[i]] = homes[i].second;
  return permutation;
}

// For a dump whose shape is known. The shape itself is evidence, so every order that it allows is usual.
void add_shaped_forms(std::vector<Form>& forms, const Form& base, const Shape& reference, Reach reach) {
  const Shape sizes = without_ones(base.valid);
  const size_t before = forms.size();
  for (const AxisOrder& order : axis_orders(reference, Reach::wide)) {
    if (order.layouts == layout::other && reach == Reach::usual && forms.size() > before) break;
    if (without_ones(permuted(reference, order.axes)) != sizes) continue;
    Form form = base;
    form.permutation = permutation_of_own_axes(base.valid, reference, order.axes);
    form.layouts = order.layouts;
    add_form(forms, std::move(form));
  }
}

void add_flat_forms(std::vector<Form>& forms, DType dtype, const Shape& reference, Reach reach) {
  for (const AxisOrder& order : axis_orders(reference, reach)) {
    const Shape stored = permuted(reference, order.axes);
    add_form(forms, {dtype, stored, stored, inverse(order.axes), order.layouts});
  }
}

std::vector<int64_t> aligned_sizes(int64_t size) {
  std::vector<int64_t> sizes;
  for (int64_t alignment = 1; alignment <= widest_alignment; alignment *= 2) {
    const int64_t aligned = (size + alignment - 1) / alignment * alignment;
    if (sizes.empty() || sizes.back() != aligned) sizes.push_back(aligned);
  }
  return sizes;
}

// Devices round the channels, the width or both up to a multiple of a power of two.
void add_padded_forms(std::vector<Form>& forms, DType dtype, int64_t count, const Shape& reference,
                      const std::optional<Shape>& own) {
  const size_t last = reference.size() - 1;
  // In a channels-last reference the width comes just before the last axis.
  std::vector<size_t> partners{std::min<size_t>(1, last)};
  if (reference.size() >= 4) partners.push_back(last - 1);
  const int64_t unpadded = element_count(reference);
  for (const size_t partner : partners) {
    const int64_t rest = unpadded / reference[last] / (partner == last ? 1 : reference[partner]);
    for (const int64_t last_size : aligned_sizes(reference[last])) {
      if (count % (rest * last_size) != 0) continue;
      const int64_t partner_size = count / (rest * last_size);
      const std::vector<int64_t> allowed =
          partner == last ? std::vector<int64_t>{1} : aligned_sizes(reference[partner]);
      if (std::ranges::count(allowed, partner_size) == 0) continue;
      Shape padded = reference;
      padded[partner] = partner_size;
      padded[last] = last_size;
      for (const AxisOrder& order : axis_orders(reference, Reach::usual)) {
        const Shape stored = permuted(padded, order.axes);
        if (own && without_ones(*own) != without_ones(stored)) continue;
        add_form(forms, {dtype, stored, permuted(reference, order.axes), inverse(order.axes), order.layouts, true});
      }
    }
  }
}

void add_declared_form(std::vector<Form>& forms, Form form, const Permutation& permutation, const Shape& reference) {
  if (permutation.size() != form.stored.size()) return;
  form.permutation = permutation;
  form.steps = steps_through(form);
  std::vector<Form> usual;
  add_flat_forms(usual, form.dtype, reference, Reach::usual);
  const auto same = std::ranges::find(usual, form);
  form.layouts = same == usual.end() ? layout::other : same->layouts;
  forms.push_back(std::move(form));
}

void add_forms_of_type(std::vector<Form>& forms, DType dtype, const TargetTensor& declared, const Tensor& dump,
                       const Shape& reference, Reach reach) {
  const auto count = static_cast<int64_t>(dump.bytes().size() / element_size(dtype));
  const int64_t wanted = element_count(reference);
  if (count < wanted || (count > wanted && reach == Reach::usual && !declared.valid_shape)) return;
  std::optional<Shape> own;
  if (declared.shape && is_fixed(*declared.shape) && element_count(*declared.shape) == count) own = declared.shape;
  if (dump.shape().size() > 1) own = dump.shape();
  Form base{dtype, own.value_or(reference), own.value_or(reference)};
  const bool crops = own && declared.valid_shape && declared.valid_shape->size() == own->size() &&
                     std::ranges::equal(*declared.valid_shape, *own, std::less_equal{}) && declared.valid_shape != own;
  if (crops) base.valid = *declared.valid_shape;
  if ((crops ? element_count(base.valid) : count) != wanted) {
    if (reach == Reach::wide && !crops && !reference.empty()) add_padded_forms(forms, dtype, count, reference, own);
    return;
  }
  const size_t before = forms.size();
  if (declared.permutation) {
    if (!own && declared.permutation->size() == reference.size()) {
      base.stored = base.valid = permuted(reference, inverse(*declared.permutation));
    }
    add_declared_form(forms, base, *declared.permutation, reference);
  }
  if (own && forms.size() == before) add_shaped_forms(forms, base, reference, reach);
  if (forms.size() > before) return;
  base.permutation = identity_order(base.stored.size());
  if (own) add_form(forms, base);
  if (!crops) add_flat_forms(forms, dtype, reference, reach);
}

// The bits of floats rise and fall with their values, and so would pass for int32 codes but for their size.
bool holds_small_words(std::string_view bytes) {
  constexpr size_t words_checked = 64;
  constexpr int32_t bound = 1 << 29;  // As a float, 1e-19.
  const size_t words = bytes.size() / sizeof(int32_t);
  size_t small = 0;
  size_t large = 0;
  for (size_t i = 0; i < words; i += (words / words_checked) | 1) {
    int32_t word = 0;
    std::memcpy(&word, &bytes[i * sizeof(word)], sizeof(word));
    if (word != 0) ++(word > -bound && word < bound ? small : large);
  }
  return small > large;
}

std::vector<DType> possible_types(const TargetTensor& declared, const Tensor& dump, DType reference) {
  using enum DType;
  if (declared.dtype || dump.dtype() != u8) return {dump.dtype()};
  std::vector<DType> types{reference};
  for (const DType type :
       is_float(reference) ? std::vector{f32, u8, i8, f16, i16, u16, bf16, i32, f64} : std::vector{i32, f32, i64, u8}) {
    if (type != reference) types.push_back(type);
  }
  std::erase_if(types, [&](DType type) { return dump.bytes().size() % element_size(type) != 0; });
  if (is_float(reference) && !holds_small_words(dump.bytes())) std::erase(types, i32);
  return types;
}

}  // namespace

bool Form::moves_elements() const { return !std::ranges::is_sorted(steps, {}, &Step::stride); }

int64_t Form::offset(int64_t index) const {
  if (steps.empty()) return 0;
  int64_t offset = 0;
  for (size_t i = 0; i + 1 < steps.size(); ++i) {
    offset += index % steps[i].size * steps[i].stride;
    index /= steps[i].size;
  }
  return offset + index * steps.back().stride;
}

std::vector<Form> possible_forms(const TargetTensor& declared, const Tensor& dump, const Tensor& reference,
                                 Reach reach) {
  std::vector<Form> forms;
  // No type is narrower than a byte, and padding at most multiplies a size by the widest alignment of two axes.
  const size_t most_bytes = reference.size() * sizeof(double) *
                            (reach == Reach::usual && !declared.valid_shape ? 1 : widest_alignment * widest_alignment);
  if (dump.size() == 0 || dump.bytes().size() < reference.size() || dump.bytes().size() > most_bytes) return forms;
  for (const DType dtype : possible_types(declared, dump, reference.dtype())) {
    add_forms_of_type(forms, dtype, declared, dump, reference.shape(), reach);
  }
  return forms;
}

std::string layout_name(const Form& form) {
  const bool image = form.permutation.size() == 4;
  if ((form.layouts & layout::as_is) != 0) return "the reference's own";
  if ((form.layouts & layout::channels_last) != 0) return image ? "NHWC (channels last)" : "channels last";
  if ((form.layouts & layout::channels_first) != 0) return image ? "NCHW (channels first)" : "channels first";
  return "transposed";
}

}  // namespace layerscope::evidence
