// Operators that work on each element alone, in whichever layout their inputs have.

#include <utility>

#include "base/error.h"
#include "formats/tflite/step.h"
#include "tensor/convert.h"

namespace layerscope::tflite {
namespace {

using Operands = std::vector<std::string>;
using Formula = std::function<std::string(Step&, const Operands&)>;

Rule elementwise(Formula formula) {
  return {[formula = std::move(formula)](Step& step) {
    const Layout layout = step.shared_layout();
    step.finish(formula(step, step.all_inputs(layout)), layout);
  }};
}

Rule same_as(const std::string& op) {
  return elementwise([op](Step& step, const Operands& in) { return step.add(op, in); });
}

// `second` of the result of `first`.
Rule composed(const char* first, const char* second) {
  return elementwise([=](Step& step, const Operands& in) { return step.add(second, {step.add(first, in)}); });
}

Rule clamped(double low, double high) {
  return elementwise(
      [=](Step& step, const Operands& in) { return step.add("Clip", {in[0], step.scalar(low), step.scalar(high)}); });
}

template <typename Table>
Rule arithmetic(const char* op) {
  return elementwise([op](Step& step, const Operands& in) {
    return step.activate(step.add(op, in), step.options<Table>().activation);
  });
}

// LiteRT picks among the codes, so it takes both inputs to have the output's encoding.
Rule extreme_of_codes(const char* op) {
  return elementwise([op](Step& step, Operands in) {
    const std::optional<Encoding>& read = step.outputs.at(0).encoding;
    for (size_t slot = 0; slot < in.size(); ++slot) {
      const std::optional<Encoding>& made = step.operand(slot).encoding;
      if (!read || !made || !read->is_per_tensor() || !made->is_per_tensor() || read == made) continue;
      const double offset = static_cast<double>(made->zero_point_at(0) - read->zero_point_at(0)) * read->scale[0];
      in[slot] = step.add(
          "Add", {step.add("Mul", {in[slot], step.scalar(read->scale[0] / made->scale[0])}), step.scalar(offset)});
    }
    return step.add(op, in);
  });
}

std::string square_of(Step& step, const std::string& tensor) { return step.add("Mul", {tensor, tensor}); }

std::string floor_quotient(Step& step, const Operands& in) {
  const DType dtype = step.outputs.at(0).dtype;
  if (is_float(dtype)) return step.add("Floor", {step.add("Div", in)});
  return step.add("Div", {step.add("Sub", {in[0], step.add("Mod", in)}), in.at(1)});
}

std::string floor_remainder(Step& step, const Operands& in) {
  if (!is_float(step.outputs.at(0).dtype)) return step.add("Mod", in);
  return step.add("Sub", {in[0], step.add("Mul", {floor_quotient(step, in), in.at(1)})});
}

std::string choice(Step& step, const Operands& in) {
  if (step.outputs.at(0).dtype != DType::boolean) return step.add("Where", in);
  return step.add("Or", {step.add("And", {in[0], in.at(1)}), step.add("And", {step.add("Not", {in[0]}), in.at(2)})});
}

// The older form takes a vector of conditions to run along the first axis.
void write_select(Step& step) {
  Operands in = step.all_inputs(Layout::as_in_file);
  if (step.rank(0) == 1 && step.rank(1) > 1) {
    Ints shape(step.rank(1), 1);
    shape[0] = -1;
    in[0] = step.add("Reshape", {in[0], step.ints(shape)});
  }
  step.finish(choice(step, in));
}

// A cast ignores encodings: it takes codes, and gives codes.
std::string cast_codes(Step& step, const Operands& in) {
  std::string value = in[0];
  const auto zero_of = [&](const Encoding& encoding) {
    return step.scalar(static_cast<double>(encoding.zero_point_at(0)));
  };
  if (const std::optional<Encoding>& from = step.operand(0).encoding; from && from->is_affine()) {
    value =
        step.add("Add", {step.add("Round", {step.add("Div", {value, step.scalar(from->scale[0])})}), zero_of(*from)});
  }
  const std::optional<Encoding>& to = step.outputs.at(0).encoding;
  if (!to || !to->is_affine()) return step.cast(value, step.outputs[0].dtype);
  value = step.cast(step.cast(value, to->dtype), DType::f32);
  return step.add("Mul", {step.add("Sub", {value, zero_of(*to)}), step.scalar(to->scale[0])});
}

// Only the encoding changes. A weight stays a weight.
void write_conversion(Step& step) {
  const Value& source = step.operand(0);
  Value& result = step.outputs.at(0);
  if (!step.is_fixed(0) || step.builder.network.graph.is_output(result.name))
    return step.finish(source.name, source.layout);
  if (result.encoding && result.encoding != source.encoding) {
    const Tensor real = convert(*step.builder.find_constant(source.name), DType::f32);
    if (real.shape() != result.shape) fail("its output has another shape than its input");
    step.builder.set_constant(result.name, round_trip(real, *result.encoding), result.encoding);
  } else {
    result.name = source.name;
  }
}

}  // namespace

Rules pointwise_rules() {
  Rules rules = {
      {"ADD", arithmetic<schema::Add>("Add")},
      {"SUB", arithmetic<schema::Sub>("Sub")},
      {"MUL", arithmetic<schema::Mul>("Mul")},
      {"DIV", arithmetic<schema::Div>("Div")},
      {"MAXIMUM", extreme_of_codes("Max")},
      {"MINIMUM", extreme_of_codes("Min")},
      {"RELU6", clamped(0, 6)},
      {"RELU_N1_TO_1", clamped(-1, 1)},
      {"RELU_0_TO_1", clamped(0, 1)},
      {"RSQRT", composed("Sqrt", "Reciprocal")},
      {"NOT_EQUAL", composed("Equal", "Not")},
      {"SQUARE", elementwise([](Step& step, const Operands& in) { return square_of(step, in[0]); })},
      {"SQUARED_DIFFERENCE",
       elementwise([](Step& step, const Operands& in) { return square_of(step, step.add("Sub", in)); })},
      {"LEAKY_RELU", elementwise([](Step& step, const Operands& in) {
         return step.add("LeakyRelu", in, {{"alpha", step.options<schema::LeakyRelu>().alpha}});
       })},
      {"GELU", elementwise([](Step& step, const Operands& in) {
         return step.add("Gelu", in,
                         {{"approximate", std::string(step.options<schema::Gelu>().approximate ? "tanh" : "none")}});
       })},
      {"FLOOR_DIV", elementwise(floor_quotient)},
      {"FLOOR_MOD", elementwise(floor_remainder)},
      {"SELECT", {write_select}},
      {"SELECT_V2", elementwise(choice)},
      {"CAST", elementwise(cast_codes)},
      {"QUANTIZE", {write_conversion}},
      {"DEQUANTIZE", {write_conversion}},
      {"DENSIFY", {write_conversion}},
  };
  static const std::map<std::string, std::string> twins = {{"ABS", "Abs"},
                                                           {"ADD_N", "Sum"},
                                                           {"CEIL", "Ceil"},
                                                           {"COS", "Cos"},
                                                           {"ELU", "Elu"},
                                                           {"EQUAL", "Equal"},
                                                           {"EXP", "Exp"},
                                                           {"FLOOR", "Floor"},
                                                           {"GREATER", "Greater"},
                                                           {"GREATER_EQUAL", "GreaterOrEqual"},
                                                           {"HARD_SWISH", "HardSwish"},
                                                           {"LESS", "Less"},
                                                           {"LESS_EQUAL", "LessOrEqual"},
                                                           {"LOG", "Log"},
                                                           {"LOGICAL_AND", "And"},
                                                           {"LOGICAL_NOT", "Not"},
                                                           {"LOGICAL_OR", "Or"},
                                                           {"LOGISTIC", "Sigmoid"},
                                                           {"NEG", "Neg"},
                                                           {"POW", "Pow"},
                                                           {"PRELU", "PRelu"},
                                                           {"RELU", "Relu"},
                                                           {"ROUND", "Round"},
                                                           {"SIGN", "Sign"},
                                                           {"SIN", "Sin"},
                                                           {"SQRT", "Sqrt"},
                                                           {"TANH", "Tanh"}};
  for (const auto& [name, op] : twins) rules[name] = same_as(op);
  return rules;
}

}  // namespace layerscope::tflite
