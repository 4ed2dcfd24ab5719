// LSTM, GRU and RNN, step by step. Tensors keep four axes, with the units last, as accelerators want them.

#include <fmt/format.h>

#include "speed/rewrites/builder.h"
#include "tensor/convert.h"

namespace layerscope::speed {
namespace {

constexpr int64_t most_steps = 256;

// Consecutive entries along the first axis of a tensor that is seen as `shape`.
Tensor rows_of(const Tensor& tensor, int64_t first, const Shape& shape) {
  const auto values = tensor.values<float>().subspan(first, element_count(shape));
  return Tensor::from(shape, std::vector(values.begin(), values.end()));
}

// One direction of the node.
class Unroller {
 public:
  Unroller(const Node& node, Builder& build, int64_t direction, const Value& sequence)
      : node_(node),
        build_(build),
        batch_(sequence.shape[2]),
        units_(build.weights(2)->shape()[2]),
        width_(build.weights(2)->shape()[1]),
        recurrence_(rows_of(*build.weights(2), direction * width_ * units_, {width_, units_})) {
    const int64_t depth = sequence.shape[3];
    const Tensor zeros = Tensor::zeros(DType::f32, {width_});
    const Tensor* biases = build.weights(3);
    const auto bias = [&](int64_t half) {
      return biases == nullptr ? zeros : rows_of(*biases, (2 * direction + half) * width_, {width_});
    };
    recurrent_bias_ = bias(1);
    const Tensor weights = rows_of(*build.weights(1), direction * width_ * depth, {width_, depth});
    const Value rows = build.reshape(sequence, {1, 1, sequence.shape[1] * batch_, depth});
    inputs_ = affine(rows, {build.constant(transpose(weights, {1, 0})), build.constant(bias(0)), width_});
    state = initial(5, direction);
    if (node.op == "LSTM") cell = initial(6, direction);
  }

  void advance(int64_t step) {
    const Value input = build_.slice(inputs_, 2, step * batch_, batch_);
    if (node_.op == "GRU") return advance_gated(input);
    const Value sums = build_.apply("Add", input, recur(state, 0, width_ / units_).name);
    if (node_.op == "RNN") {
      state = build_.apply("Tanh", sums);
      return;
    }
    const Value gates = build_.apply("Sigmoid", part(sums, 0, 3));  // Input, output, forget.
    const Value fresh = build_.apply("Mul", part(gates, 0), build_.apply("Tanh", part(sums, 3)).name);
    cell = build_.apply("Add", fresh, build_.apply("Mul", part(gates, 2), cell.name).name);
    state = build_.apply("Mul", part(gates, 1), build_.apply("Tanh", cell).name);
  }

  Value state;
  Value cell;

 private:
  struct Affine {
    std::string weights;
    std::string bias;
    int64_t width = 0;
  };

  void advance_gated(const Value& input) {
    const Value gates = build_.apply("Sigmoid", build_.apply("Add", part(input, 0, 2), recur(state, 0, 2).name));
    const Value reset = part(gates, 1);
    const Value carried = node_.get<int64_t>("linear_before_reset", 0) != 0
                              ? build_.apply("Mul", reset, recur(state, 2, 1).name)
                              : recur(build_.apply("Mul", reset, state.name), 2, 1);
    const Value fresh = build_.apply("Tanh", build_.apply("Add", part(input, 2), carried.name));
    const Value kept = build_.apply("Mul", part(gates, 0), build_.apply("Sub", state, fresh.name).name);
    state = build_.apply("Add", fresh, kept.name);
  }

  Value part(const Value& gates, int64_t first, int64_t count = 1) {
    return build_.slice(gates, 3, first * units_, count * units_);
  }

  Value affine(const Value& rows, const Affine& by) {
    return build_.apply("Add", build_.add("MatMul", {rows.name, by.weights}, {1, 1, rows.shape[2], by.width}), by.bias);
  }

  // All steps share the constants.
  Value recur(const Value& rows, int64_t first_gate, int64_t gates) {
    if (!by_first_gate_.contains(first_gate)) {
      const int64_t width = gates * units_;
      const Tensor weights = rows_of(recurrence_, first_gate * units_ * units_, {width, units_});
      by_first_gate_[first_gate] = {build_.constant(transpose(weights, {1, 0})),
                                    build_.constant(rows_of(recurrent_bias_, first_gate * units_, {width})), width};
    }
    return affine(rows, by_first_gate_.at(first_gate));
  }

  Value initial(size_t slot, int64_t direction) {
    const Shape shape{1, 1, batch_, units_};
    if (node_.input(slot).empty()) return {build_.constant(Tensor::zeros(DType::f32, shape)), shape};
    return build_.reshape(build_.slice(build_.input(slot), 0, direction, 1), shape);
  }

  const Node& node_;
  Builder& build_;
  int64_t batch_;
  int64_t units_;
  int64_t width_;  // Of all gates.
  Tensor recurrence_;
  Tensor recurrent_bias_;
  Value inputs_;  // Their part of the gates, for all steps at once.
  std::map<int64_t, Affine> by_first_gate_;
};

Value joined(Builder& build, const std::vector<Value>& parts) {
  if (parts.size() == 1) return parts[0];
  std::vector<std::string> names;
  for (const Value& part : parts) names.push_back(part.name);
  Shape shape = parts[0].shape;
  shape[1] = std::ssize(parts);
  return build.add("Concat", names, shape, {{"axis", int64_t{1}}});
}

// Other activations, peepholes and lengths that differ are left to the check that follows every rewrite.
std::optional<std::string> unrolled(const Node& node, Builder& build) {
  const Value x = build.input(0);
  if (!is(node, trait::recurrent) || !node.domain.empty() || node.get<int64_t>("layout", 0) != 0 ||
      build.weights(1) == nullptr || build.weights(2) == nullptr || x.shape[0] > most_steps ||
      !build.model().is_static(node.input(4)))
    return std::nullopt;
  const int64_t steps = x.shape[0];
  const int64_t directions = build.weights(1)->shape()[0];
  const Value sequence = build.reshape(x, {1, steps, x.shape[1], x.shape[2]});
  std::vector<Value> all(steps * directions);
  std::vector<Value> states;
  std::vector<Value> cells;
  for (int64_t direction = 0; direction < directions; ++direction) {
    const bool backwards = direction == 1 || node.get<std::string>("direction", "") == "reverse";
    Unroller unroller(node, build, direction, sequence);
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t step = backwards ? steps - 1 - i : i;
      unroller.advance(step);
      all[step * directions + direction] = unroller.state;
    }
    states.push_back(unroller.state);
    cells.push_back(unroller.cell);
  }
  // An Identity keeps each step's own name, which later steps read.
  size_t slot = 0;
  for (const std::vector<Value>& parts : {all, states, cells}) {
    if (slot < node.outputs.size() && !node.outputs[slot].empty())
      build.finish(build.apply("Identity", joined(build, parts)), slot);
    ++slot;
  }
  return fmt::format("Unrolled over its {} steps", steps);
}

}  // namespace

std::vector<Rule> recurrent_rules() { return {unrolled}; }

}  // namespace layerscope::speed
