// Matrix products, and the rounding that hybrid kernels apply to any product's input.

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "formats/tflite/step.h"

namespace layerscope::tflite {
namespace {

Rounding rounding_for(bool asymmetric) { return asymmetric ? Rounding::asymmetric : Rounding::symmetric; }

void write_fully_connected(Step& step) {
  const auto options = step.options<schema::FullyConnected>();
  if (options.is_shuffled) fail("its weights are in the shuffled format, which layerscope does not read");
  const int64_t width = step.operand(1).shape.at(1);
  const bool is_matrix = step.rank() == 2 && (step.operand(0).shape[1] == width || step.operand(0).shape[1] < 0);
  std::string rows = step.input(0);
  if (!is_matrix && !options.keeps_rank) rows = step.add("Reshape", {rows, step.ints({-1, width})});
  rows = hybrid_input(step, rows, rounding_for(options.asymmetric_inputs), ScaleFor::row);
  std::string result;
  if (is_matrix || !options.keeps_rank) {
    std::vector<std::string> operands = {rows, step.input(1)};
    if (step.has(2)) operands.push_back(step.input(2));
    result = step.add("Gemm", operands, {{"transB", int64_t{1}}});
  } else {
    result = step.add("MatMul", {rows, step.builder.transposed(step.input(1), {1, 0}, "transposed")});
    if (step.has(2)) result = step.add("Add", {result, step.input(2)});
  }
  step.finish(step.activate(result, options.activation));
}

std::string matrices(Step& step, size_t slot, bool transposed) {
  if (!transposed) return step.input(slot);
  Permutation order(step.rank(slot));
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(order.size() - 2), order.at(order.size() - 1));
  return step.builder.transposed(step.input(slot), order, "transposed");
}

void write_batch_matmul(Step& step) {
  const auto options = step.options<schema::BatchMatMul>();
  const std::string left = hybrid_input(step, matrices(step, 0, options.transposes_left),
                                        rounding_for(options.asymmetric_inputs), ScaleFor::row);
  step.finish(step.add("MatMul", {left, matrices(step, 1, options.transposes_right)}));
}

}  // namespace

std::string hybrid_input(const Step& product, const std::string& tensor, Rounding rounding, ScaleFor extent) {
  const std::optional<Encoding>& weights = product.operand(1).encoding;
  if (!weights || !weights->is_affine() || product.outputs.at(0).encoding) return tensor;
  Step step = product.synthetic(tensor);
  Notes& notes = step.builder.network.graph.notes;
  if (step.hybrid == HybridLayers::in_float) {
    notes.fact(
        "{}: it has layers with integer weights and float inputs. As the reference they compute in float, where LiteRT "
        "rounds their inputs to 8 bits; give the file as a target too to see that",
        step.builder.network.graph.origin);
    return tensor;
  }
  const bool by_row = extent == ScaleFor::row;
  const auto extreme = [&](const char* reduce, const char* with_zero) {
    const std::string found =
        step.add(reduce, {tensor, step.ints(by_row ? Ints{-1} : Ints{1, 2, 3})}, {{"keepdims", int64_t{by_row}}});
    return step.add(with_zero, {found, step.scalar(0)});
  };
  const std::string low = step.add("Neg", {extreme("ReduceMin", "Min")});
  const std::string high = extreme("ReduceMax", "Max");
  const bool symmetric = rounding == Rounding::symmetric;
  const std::string span = step.add(symmetric ? "Max" : "Add", {low, high});
  const std::string scale = step.add("Max", {step.add("Div", {span, step.scalar(symmetric ? 127 : 255)}),
                                             step.scalar(std::numeric_limits<float>::min())});
  const std::string zero =
      symmetric ? step.add("Mul", {scale, step.scalar(0)})
                : step.add("Sub", {step.add("Round", {step.add("Div", {low, scale})}), step.scalar(128)});
  const std::string zero_point = step.cast(zero, DType::i8);
  // A row is one block, however long it is.
  const Attributes along =
      by_row ? Attributes{{"axis", int64_t{-1}}, {"block_size", int64_t{std::numeric_limits<int32_t>::max()}}}
             : Attributes{{"axis", int64_t{0}}};
  return step.add("DequantizeLinear",
                  {step.add("QuantizeLinear", {tensor, scale, zero_point}, along), scale, zero_point}, along);
}

Rules product_rules() { return {{"FULLY_CONNECTED", {write_fully_connected}}, {"BATCH_MATMUL", {write_batch_matmul}}}; }

}  // namespace layerscope::tflite
