#include "tasks/padding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Attention scores have two such axes, and a size may equal the sequence's length by chance.
constexpr size_t most_sequence_axes = 4;

// Which positions of each sequence in a batch are padding.
struct PaddedPositions {
  int64_t batch = 1;
  int64_t length = 0;
  std::vector<uint8_t> hidden;

  PaddedPositions(const Tensor& mask, int64_t padded_value) : length(mask.shape().back()) {
    for (const double value : to_doubles(mask)) hidden.push_back(value == static_cast<double>(padded_value) ? 1 : 0);
    batch = std::ssize(hidden) / length;
  }

  // An axis may also hold all of the batch's sequences, one after another.
  bool fits(int64_t size) const { return size == length || size == batch * length; }

  // The batch is taken to be outermost.
  std::vector<uint8_t> along(const Shape& shape, const std::vector<int64_t>& axes) const {
    const int64_t count = element_count(shape);
    const auto is_unfit = [&](int64_t axis) { return axis >= std::ssize(shape) || !fits(shape[axis]); };
    if (count == 0 || count % batch != 0 || std::ranges::any_of(axes, is_unfit)) return {};
    std::vector<uint8_t> places(count);
    for (const int64_t axis : axes) {
      const auto [outer, size, inner] = split_at(shape, axis);
      for (int64_t run = 0; run < outer * size; ++run) {
        const int64_t sequence = run * inner / (count / batch);
        if (hidden[sequence * length + run % length] != 0) std::fill_n(places.begin() + run * inner, inner, 1);
      }
    }
    return places;
  }
};

bool may_be_mask(const std::string& name, const Tensor& value) {
  const Shape& shape = value.shape();
  return to_lower(name).find("mask") != std::string::npos && value.is_numeric() && value.size() > 0 &&
         (shape.size() == 1 || shape.size() == 2) && shape.back() > 1 &&
         std::ranges::all_of(to_doubles(value), [](double entry) { return entry == 0 || entry == 1; });
}

// Each sequence keeps another length, so that the batch cannot be mistaken.
Tensor trial_mask(const Tensor& like, int64_t padded_value) {
  const int64_t length = like.shape().back();
  std::vector<int64_t> mask(like.size());
  for (int64_t i = 0; i < std::ssize(mask); ++i) {
    const int64_t kept = std::max<int64_t>(length * 2 / 3 - i / length % 2, 1);
    mask[i] = i % length < kept ? 1 - padded_value : padded_value;
  }
  return convert(Tensor::from(like.shape(), mask), like.dtype());
}

// Token ids must stay valid, so they become another that the sample holds.
TensorMap with_other_padding(TensorMap inputs, const std::string& mask, const PaddedPositions& positions) {
  const Shape lead = inputs.at(mask).shape();
  for (auto& [name, tensor] : inputs) {
    const Shape shape = tensor.shape();
    if (name == mask || !tensor.is_numeric() || tensor.size() == 0 || shape.size() < lead.size() ||
        !std::equal(lead.begin(), lead.end(), shape.begin()))
      continue;
    std::vector<double> values = to_doubles(tensor);
    const auto [least, most] = std::ranges::minmax(values);
    const size_t width = values.size() / positions.hidden.size();
    for (size_t i = 0; i < values.size(); ++i) {
      if (positions.hidden[i / width] == 0) continue;
      values[i] = is_float(tensor.dtype()) ? values[i] + std::sin(static_cast<double>(i) + 1) * (most - least + 1) / 4
                                           : (values[i] == most ? least : most);
    }
    tensor = convert(Tensor::from(shape, values), tensor.dtype());
  }
  return inputs;
}

// The fewest axes whose padding holds every change: none if nothing changed, and no answer if the change spreads.
std::optional<std::vector<int64_t>> changed_axes(const Tensor& one, const Tensor& other,
                                                 const PaddedPositions& positions) {
  constexpr float rounding = 1e-5F;
  if (one.shape() != other.shape()) return std::nullopt;
  if (!one.is_numeric() || one.bytes() == other.bytes()) return std::vector<int64_t>();
  std::vector<int64_t> candidates;
  for (int64_t axis = 0; axis < std::ssize(one.shape()) && candidates.size() < most_sequence_axes; ++axis) {
    if (positions.fits(one.shape()[axis])) candidates.push_back(axis);
  }
  const Tensor floats[] = {convert(one, DType::f32), convert(other, DType::f32)};
  const std::span<const float> a = floats[0].values<float>();
  const std::span<const float> b = floats[1].values<float>();
  std::optional<std::vector<int64_t>> fewest;
  for (size_t choice = 0; choice < size_t{1} << candidates.size(); ++choice) {
    std::vector<int64_t> axes;
    for (size_t bit = 0; bit < candidates.size(); ++bit) {
      if ((choice >> bit & 1) != 0) axes.push_back(candidates[bit]);
    }
    if (fewest && fewest->size() <= axes.size()) continue;
    const std::vector<uint8_t> places = positions.along(one.shape(), axes);
    bool covers = !places.empty();
    for (size_t i = 0; covers && i < a.size(); ++i)
      covers = places[i] != 0 || !(std::abs(a[i] - b[i]) > rounding * (std::abs(a[i]) + 1));
    if (covers) fewest = axes;
  }
  return fewest;
}

std::optional<Padding> try_mask(const Graph& model, Padding padding, TensorMap inputs,
                                const std::function<TensorMap(const TensorMap&)>& run) {
  inputs[padding.mask] = trial_mask(inputs.at(padding.mask), padding.padded_value);
  const PaddedPositions positions(inputs.at(padding.mask), padding.padded_value);
  const TensorMap one = run(inputs);
  const TensorMap other = run(with_other_padding(inputs, padding.mask, positions));
  for (const auto& [name, tensor] : one) {
    const std::optional<std::vector<int64_t>> axes = changed_axes(tensor, other.at(name), positions);
    if (!axes && model.is_output(name)) return std::nullopt;
    if (axes && !axes->empty()) padding.axes[name] = *axes;
  }
  return padding.axes.empty() ? std::nullopt : std::optional(std::move(padding));
}

}  // namespace

bool Padding::occurs_in(const TensorMap& inputs) const {
  return inputs.contains(mask) && !inputs.at(mask).shape().empty() &&
         std::ranges::count(to_doubles(inputs.at(mask)), padded_value) > 0;
}

std::vector<uint8_t> Padding::places(const std::string& tensor, const Shape& shape, const TensorMap& inputs) const {
  if (!axes.contains(tensor) || !occurs_in(inputs)) return {};
  return PaddedPositions(inputs.at(mask), padded_value).along(shape, axes.at(tensor));
}

Tensor Padding::filled(const std::string& tensor, const Tensor& value, const Tensor& filler,
                       const TensorMap& inputs) const {
  const std::vector<uint8_t> padded =
      value.is_numeric() ? places(tensor, value.shape(), inputs) : std::vector<uint8_t>();
  if (padded.empty()) return value;
  Tensor result = value.clone();
  const Tensor source = convert(filler, value.dtype());
  const size_t width = element_size(value.dtype());
  const size_t stride = source.size() == value.size() ? width : 0;
  char* into = static_cast<char*>(result.mutable_data());
  const char* from = source.bytes().data();
  for (size_t i = 0; i < padded.size(); ++i) {
    if (padded[i] != 0) std::memcpy(into + i * width, from + i * stride, width);
  }
  return result;
}

Tensor Padding::zeroed(const std::string& tensor, const Tensor& value, const TensorMap& inputs) const {
  return axes.contains(tensor) ? filled(tensor, value, Tensor::zeros(DType::f32, {}), inputs) : value;
}

Padding find_padding(const Graph& model, const TensorMap& inputs,
                     const std::function<TensorMap(const TensorMap&)>& run) {
  for (const auto& [name, value] : inputs) {
    if (!may_be_mask(name, value)) continue;
    // An attention mask has 0 for padding, and PyTorch's key padding mask has 1.
    for (const int64_t padded_value : {0, 1}) {
      try {
        if (auto found = try_mask(model, {name, padded_value}, inputs, run)) return *found;
      } catch (const Error& error) {
        // A model that refuses the trial's inputs does not treat them as padding.
        if (error.kind() != ErrorKind::input) throw;
      }
    }
  }
  return {};
}

}  // namespace layerscope
