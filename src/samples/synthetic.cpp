// Inputs that come from no file: noise, constants and initial state.

#include <fmt/format.h>

#include <cmath>
#include <numbers>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "samples/feed.h"
#include "samples/fit.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// The standard's distributions differ between libraries, but its engines do not.
double unit_uniform(std::mt19937_64& engine) { return std::ldexp(static_cast<double>(engine() >> 11), -53); }

void fill_normal(std::span<double> values, std::mt19937_64& engine) {
  for (size_t i = 0; i < values.size(); i += 2) {
    const double radius = std::sqrt(-2 * std::log(1 - unit_uniform(engine)));
    const double angle = 2 * std::numbers::pi * unit_uniform(engine);
    values[i] = radius * std::cos(angle);
    if (i + 1 < values.size()) values[i + 1] = radius * std::sin(angle);
  }
}

Tensor random_tensor(DType dtype, const Shape& shape, std::mt19937_64& engine) {
  Tensor noise(DType::f64, shape);
  if (is_float(dtype)) {
    fill_normal(noise.mutable_values<double>(), engine);
    return convert(noise, dtype);
  }
  // Narrow integers are pixels or codes. Wide ones are mostly indices or masks, where only 0 and 1 are always valid.
  const auto [low, high] = is_integer(dtype) && bit_width(dtype) <= 16 ? value_range(dtype) : std::pair(0.0, 1.0);
  for (double& value : noise.mutable_values<double>())
    value = low + std::floor(unit_uniform(engine) * (high - low + 1));
  return convert(noise, dtype);
}

Shape noise_shape(const InputSpec& spec) {
  if (element_size(spec.dtype) == 0 || !spec.shape) {
    fail("--random cannot make input '{}' ({}). Give it with --input {}=PATH", spec.name, spec.describe(), spec.name);
  }
  Shape shape = *spec.shape;
  std::vector<std::string> flags;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0 && !spec.is_free_batch(axis)) flags.push_back(spec.dim_flag(axis));
    if (shape[axis] < 0) shape[axis] = 1;
  }
  if (!flags.empty())
    fail("--random: input '{}' is {}. Settle its size with {}", spec.name, spec.describe(), join(flags, " "));
  return shape;
}

}  // namespace

FeedItem random_item(const std::vector<const InputSpec*>& inputs, const SampleContext& context) {
  context.notes.gap("The inputs are random noise. Real data gives other figures and ranks the layers differently.");
  const auto seed = static_cast<uint64_t>(context.options.seed);
  const auto at = [inputs, seed](size_t index) {
    std::seed_seq seeds{seed, seed >> 32, uint64_t{index}};
    std::mt19937_64 engine(seeds);
    TensorMap tensors;
    for (const InputSpec* spec : inputs) tensors[spec->name] = random_tensor(spec->dtype, noise_shape(*spec), engine);
    return tensors;
  };
  const auto count = static_cast<size_t>(context.options.random.value_or(1));
  return {.name = "random", .open = [count, at] { return Clip{count, at}; }};
}

Tensor filled_input(const InputSpec& spec, double value, const SampleContext& context) {
  Shape shape = spec.shape.value_or(Shape{});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    shape[axis] = 1;
    if (spec.is_free_batch(axis)) continue;
    context.notes.guess("Axis {} of input '{}' is dynamic and was taken as 1; change it with {}.", axis, spec.name,
                        spec.dim_flag(axis));
  }
  Tensor filled(DType::f64, shape);
  for (double& element : filled.mutable_values<double>()) element = value;
  if (is_float(spec.dtype)) return convert(filled, spec.dtype);
  return FittedArray(filled, spec, false, "--input " + spec.name, context.notes).at(0);
}

}  // namespace layerscope
