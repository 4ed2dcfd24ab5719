// Recurrent layers and spectra.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/tflite/step.h"
#include "tensor/convert.h"

namespace layerscope::tflite {
namespace {

// The slots of an LSTM's inputs. Each group has one for the input, forget, cell and output gates.
constexpr size_t input_weights_slot = 1;
constexpr size_t recurrent_weights_slot = 5;
constexpr size_t biases_slot = 12;
constexpr std::array<size_t, 4> onnx_gate_order = {0, 3, 1, 2};
// Peepholes, a projection, and layer normalisation.
constexpr std::array<size_t, 5> lstm_variant_slots = {9, 10, 16, 20, 21};

std::vector<float> gate_values(const Step& step, size_t first_slot) {
  std::vector<float> values;
  for (const size_t gate : onnx_gate_order) {
    const Tensor* part = step.builder.find_constant(step.operand(first_slot + gate).name);
    if (part == nullptr) fail("its weights are computed, expected constants");
    const Tensor real = convert(*part, DType::f32);
    values.insert(values.end(), real.values<float>().begin(), real.values<float>().end());
  }
  return values;
}

// The four gates' scales become one for each row.
std::string gate_weights(Step& step, size_t first_slot) {
  const Shape& shape = step.operand(first_slot).shape;
  const Tensor values = Tensor::from({1, 4 * shape.at(0), shape.at(1)}, gate_values(step, first_slot));
  std::optional<Encoding> encoding = step.builder.encoding_of_constant(step.operand(first_slot).name);
  if (encoding && encoding->is_affine()) {
    encoding = Encoding{.dtype = encoding->dtype, .axis = 1};
    for (const size_t gate : onnx_gate_order) {
      const std::optional<Encoding>& own = step.operand(first_slot + gate).encoding;
      if (!own || !own->is_per_tensor() || own->zero_point_at(0) != 0) return step.constant(values);
      encoding->scale.insert(encoding->scale.end(), shape[0], own->scale[0]);
    }
  }
  return step.constant(values, encoding);
}

void write_sequence_lstm(Step& step) {
  const auto options = step.options<schema::SequenceLstm>();
  if (!step.has(input_weights_slot) || options.activation != schema::Activation::TANH ||
      std::ranges::any_of(lstm_variant_slots, [&](size_t slot) { return step.has(slot); })) {
    fail(
        "layerscope reads only the plain LSTM: with tanh, and without coupled gates, peepholes, projection or "
        "normalisation");
  }
  Graph& graph = step.builder.network.graph;
  graph.notes.fact("{}: its LSTM layers start each sample at zero, and do not clip their cells", graph.origin);
  if (step.operand(input_weights_slot).encoding) {
    graph.notes.gap("{}: inside its LSTM layers only the weights are rounded; LiteRT also rounds their gates and state",
                    graph.origin);
  }
  std::vector<float> biases = gate_values(step, biases_slot);
  biases.resize(2 * biases.size());  // ONNX has a second set, for the recurrence.
  const Permutation swapped = {1, 0, 2};
  const std::string frames =
      options.time_major ? step.input(0) : step.builder.transposed(step.input(0), swapped, "time_major");
  std::string result =
      step.add("LSTM",
               {frames, gate_weights(step, input_weights_slot), gate_weights(step, recurrent_weights_slot),
                step.constant(Tensor::from({1, std::ssize(biases)}, biases))},
               {{"hidden_size", step.operand(input_weights_slot).shape.at(0)}});
  result = step.add("Squeeze", {result, step.ints({1})});
  step.finish(options.time_major ? result : step.add("Transpose", {result}, {{"perm", swapped}}));
}

void write_real_fft(Step& step) {
  const Ints lengths = step.fixed_ints(1);
  const auto transform = [&](const std::string& signal, int64_t length, int64_t axis, bool one_sided) {
    return step.add("DFT",
                    {signal, step.scalar(static_cast<double>(length), DType::i64),
                     step.scalar(static_cast<double>(axis), DType::i64)},
                    {{"onesided", int64_t{one_sided}}});
  };
  std::string result =
      transform(step.add("Unsqueeze", {step.input(0), step.ints({-1})}), lengths.at(1), step.rank() - 1, true);
  if (lengths[0] > 1) result = transform(result, lengths[0], step.rank() - 2, false);
  step.finish(result);
}

Rule complex_part(double index) {
  return {[index](Step& step) {
    step.finish(step.add("Gather", {step.input(0), step.scalar(index, DType::i64)}, {{"axis", int64_t{-1}}}));
  }};
}

void write_magnitude(Step& step) {
  step.finish(step.add("ReduceL2", {step.input(0), step.ints({-1})}, {{"keepdims", int64_t{0}}}));
}

}  // namespace

Rules sequence_rules() {
  return {{"UNIDIRECTIONAL_SEQUENCE_LSTM", {write_sequence_lstm}},
          {"RFFT2D", {write_real_fft}},
          {"REAL", complex_part(0)},
          {"IMAG", complex_part(1)},
          {"COMPLEX_ABS", {write_magnitude}}};
}

}  // namespace layerscope::tflite
