#include "samples/fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/onnx/onnx_file.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

bool shape_fits(const Shape& shape, const Shape& declared) {
  return std::ranges::equal(shape, declared, [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; });
}

Shape after_first_axis(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

// `shape` with axes of size 1 added or removed so that it fits, if that is possible.
std::optional<Shape> fit_by_unit_axes(Shape shape, const Shape& declared) {
  const Shape given = shape;
  while (shape.size() > declared.size() && shape.front() == 1) shape.erase(shape.begin());
  if (shape.size() + 1 == declared.size()) shape.insert(shape.begin(), 1);
  if (shape_fits(shape, declared)) return shape;

  Shape unbatched = declared;
  if (unbatched.size() > 1 && unbatched.front() < 0) unbatched.front() = 1;
  if (is_fixed(unbatched) && without_ones(given) == without_ones(unbatched)) return unbatched;
  return std::nullopt;
}

std::string shape_advice(const Shape& shape, const Shape& declared) {
  Shape found = without_ones(shape);
  Shape wanted = without_ones(declared);
  std::erase(wanted, -1);
  if (found.size() > wanted.size()) found.erase(found.begin());
  if (found != wanted && std::ranges::is_permutation(found, wanted)) {
    return "The axes seem to be in another order, such as NHWC for NCHW: transpose the array";
  }
  return "Give one sample in that shape, or several stacked along a first axis";
}

Tensor to_input_type(const Tensor& tensor, const InputSpec& spec, const std::string& origin, Notes& notes) {
  if (tensor.dtype() == spec.dtype || spec.dtype == DType::undefined) return tensor;
  if (!tensor.is_numeric() || element_size(spec.dtype) == 0) {
    fail("{}: holds {} values, but input '{}' takes {}", origin, to_string(tensor.dtype()), spec.name, spec.describe());
  }
  Tensor converted = convert(tensor, spec.dtype);
  if (is_float(spec.dtype)) {
    if (!is_float(tensor.dtype())) {
      notes.guess("Input '{}' takes {} and was given {}; the values are used as they are, without scaling.", spec.name,
                  to_string(spec.dtype), to_string(tensor.dtype()));
    } else if (convert(converted, tensor.dtype()).bytes() != tensor.bytes()) {
      notes.fact("Input '{}' was rounded from {} to {}.", spec.name, to_string(tensor.dtype()), to_string(spec.dtype));
    }
    return converted;
  }
  const std::vector<double> before = to_doubles(tensor);
  const std::vector<double> after = to_doubles(converted);
  const auto changed = std::ranges::mismatch(before, after).in1;
  if (changed != before.end()) {
    fail("{}: holds the {} value {}, which input '{}' cannot take as {}. Convert the data as your application does",
         origin, to_string(tensor.dtype()), *changed, spec.name, to_string(spec.dtype));
  }
  return converted;
}

Tensor part_of(const Tensor& array, const Shape& piece, size_t index) {
  if (array.dtype() == DType::undefined) return array;  // A sequence is one sample.
  const auto size = static_cast<size_t>(element_count(piece));
  if (array.dtype() == DType::string) {
    const std::vector<std::string> strings = strings_of(array);
    const auto part = std::span(strings).subspan(index * size, size);
    return string_tensor(piece, {part.begin(), part.end()});
  }
  return {array.dtype(), piece, array.bytes().data() + index * size * element_size(array.dtype()), array.owner()};
}

Tensor repeat_along_batch(const Tensor& single, int64_t copies) {
  Shape shape = single.shape();
  shape.front() = copies;
  Tensor batch(single.dtype(), shape);
  const std::string_view bytes = single.bytes();
  for (int64_t i = 0; i < copies; ++i) {
    std::ranges::copy(bytes, static_cast<char*>(batch.mutable_data()) + static_cast<size_t>(i) * bytes.size());
  }
  return batch;
}

}  // namespace

FittedArray::FittedArray(Tensor array, const InputSpec& spec, bool split_batch, std::string origin, Notes& notes)
    : array_(std::move(array)), spec_(&spec), origin_(std::move(origin)), notes_(&notes), piece_(array_.shape()) {
  if (!array_.is_numeric() && array_.dtype() != DType::string && !spec.other_type) {
    fail("{}: holds {}, which cannot be fed to input '{}'", origin_, array_.opaque_kind(), spec.name);
  }
  const auto fits = [&] { return fit_whole(split_batch) || fit_batches() || fit_stack() || fit_into_batch(); };
  if (!spec.shape || fits()) return;
  // Where the model says which axis is which, the samples of its ONNX form will do.
  const Permutation to_last = {0, 2, 3, 1};
  if (spec.dim_names.size() == 4 && spec.dim_names.back() == "channels" && array_.is_numeric() &&
      array_.shape().size() == 4 &&
      shape_fits(after_first_axis(permuted(array_.shape(), to_last)), after_first_axis(*spec.shape))) {
    notes.guess("The arrays for input '{}' were taken as NCHW, and transposed to its NHWC.", spec.name);
    array_ = transpose(array_, to_last);
    piece_ = array_.shape();
    copies_ = 1;
    if (fits()) return;
  }
  fail("{}: found {} {}, but input '{}' takes {}. {}", origin_, to_string(array_.dtype()), to_string(array_.shape()),
       spec.name, spec.describe(), shape_advice(array_.shape(), *spec.shape));
}

bool FittedArray::fit_whole(bool split_batch) {
  const auto fitted = fit_by_unit_axes(array_.shape(), *spec_->shape);
  if (!fitted) return false;
  piece_ = *fitted;
  // An explicit leading axis of 1 says that the rest is one sample.
  if (split_batch && piece_ == array_.shape() && spec_->is_free_batch(0) && piece_.front() > 1) {
    count_ = static_cast<size_t>(std::exchange(piece_.front(), 1));
  }
  return true;
}

// Many rows for a fixed batch.
bool FittedArray::fit_batches() {
  const Shape& shape = array_.shape();
  const Shape& declared = *spec_->shape;
  if (declared.empty() || shape.size() != declared.size() || (declared.size() == 1 && declared.front() != 1))
    return false;
  const int64_t batch = declared.front();
  if (batch < 1 || shape.front() < batch || !shape_fits(after_first_axis(shape), after_first_axis(declared)))
    return false;
  count_ = static_cast<size_t>(shape.front() / batch);
  piece_.front() = batch;
  if (shape.front() % batch != 0) {
    notes_->gap("Input '{}' takes batches of {}; the rows that did not fill a last batch were left out.", spec_->name,
                batch);
  }
  return true;
}

// Whole samples along an extra first axis.
bool FittedArray::fit_stack() {
  const Shape& shape = array_.shape();
  if (shape.empty() || shape.front() < 1) return false;
  const auto fitted = fit_by_unit_axes(after_first_axis(shape), *spec_->shape);
  if (!fitted) return false;
  count_ = static_cast<size_t>(shape.front());
  piece_ = *fitted;
  return true;
}

// One row for a fixed batch of several.
bool FittedArray::fit_into_batch() {
  Shape single = *spec_->shape;
  if (single.size() < 2 || single.front() < 2 || !array_.is_numeric()) return false;
  copies_ = std::exchange(single.front(), 1);
  const auto fitted = fit_by_unit_axes(array_.shape(), single);
  if (!fitted) return false;
  piece_ = *fitted;
  notes_->gap("Input '{}' takes batches of {}; each sample was repeated to fill one.", spec_->name, copies_);
  return true;
}

Tensor FittedArray::at(size_t index) const {
  const Tensor value = to_input_type(part_of(array_, piece_, index), *spec_, origin_, *notes_);
  return copies_ == 1 ? value : repeat_along_batch(value, copies_);
}

Tensor shape_flat_values(const Tensor& flat, const InputSpec& spec, const std::string& origin) {
  if (!spec.shape) fail("{}: has no header, and input '{}' declares no shape. Save it as .npy", origin, spec.name);
  Shape shape = *spec.shape;
  std::vector<size_t> open_axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    if (!spec.is_free_batch(axis)) open_axes.push_back(axis);
    shape[axis] = 1;
  }
  if (open_axes.size() > 1) {
    fail("{}: has no header, and input '{}' ({}) has several dynamic sizes. Settle them, as with {}", origin, spec.name,
         spec.describe(), spec.dim_flag(open_axes.front()));
  }
  const int64_t needed = element_count(shape);
  const auto found = static_cast<int64_t>(flat.size());
  if (needed == 0 || found == 0 || found % needed != 0) {
    fail(
        "{}: holds {} {} values ({} bytes), but input '{}' ({}) takes {} or a multiple. Check the file, or give its "
        "type with --raw-dtype",
        origin, found, to_string(flat.dtype()), flat.bytes().size(), spec.name, spec.describe(), needed);
  }
  if (!open_axes.empty()) {
    shape[open_axes.front()] = found / needed;
  } else if (found > needed) {
    shape.insert(shape.begin(), found / needed);
  }
  return flat.reshaped(shape);
}

}  // namespace layerscope
