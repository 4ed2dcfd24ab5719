#include "speed/rewrites/builder.h"

#include <algorithm>
#include <numeric>

namespace layerscope::speed {

const Tensor* Builder::weights(size_t slot) const {
  const Tensor* found = model_->graph().find_constant(replaced_->input(slot));
  return found != nullptr && found->dtype() == DType::f32 && found->size() > 0 ? found : nullptr;
}

std::string Builder::constant(const Tensor& tensor) {
  return constants.emplace(names_->fresh(replaced_->name + "/constant"), tensor).first->first;
}

Value Builder::add(const std::string& op, std::vector<std::string> inputs, Shape shape, Attributes attributes) {
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  const std::string name = names_->fresh(replaced_->name + "/" + op);
  nodes.push_back({name, op, std::move(inputs), {names_->fresh(name + "_output")}, std::move(attributes)});
  return {nodes.back().outputs[0], std::move(shape)};
}

Value Builder::apply(const std::string& op, const Value& first, const std::string& second) {
  return add(op, {first.name, second}, first.shape);
}

Value Builder::reshape(const Value& value, const Shape& shape) {
  if (value.shape == shape) return value;
  const bool follows_another = !nodes.empty() && nodes.back().op == "Reshape" && nodes.back().outputs[0] == value.name;
  return add("Reshape", {follows_another ? nodes.back().inputs[0] : value.name, ints(shape)}, shape);
}

Value Builder::slice(const Value& value, int64_t axis, int64_t start, int64_t count) {
  if (value.shape[axis] == count) return value;
  Shape shape = value.shape;
  shape[axis] = count;
  return add("Slice", {value.name, ints({start}), ints({start + count}), ints({axis})}, shape);
}

Value Builder::transpose(const Value& value, const Permutation& order) {
  const auto size_of = [&](auto first, auto last) {
    return std::accumulate(first, last, int64_t{1},
                           [&](int64_t size, int64_t axis) { return size * value.shape[axis]; });
  };
  Permutation now(order.size());
  std::iota(now.begin(), now.end(), 0);
  Value result = value;
  // Each step brings the next run of axes forward, past those that stand in its way.
  for (auto place = now.begin(); place != now.end(); ++place) {
    const auto wanted = order.begin() + (place - now.begin());
    const auto first = std::find(place, now.end(), *wanted);
    const auto last = std::mismatch(first, now.end(), wanted, order.end()).first;
    Shape parts{size_of(now.begin(), place), size_of(place, first), size_of(first, last), size_of(last, now.end())};
    if (parts[1] > 1 && parts[2] > 1) {
      const Value grouped = reshape(result, parts);
      std::swap(parts[1], parts[2]);
      result = add("Transpose", {grouped.name}, parts, {{"perm", Ints{0, 2, 1, 3}}});
    }
    std::rotate(place, first, last);
  }
  Shape shape;
  for (const auto axis : order) shape.push_back(value.shape[axis]);
  return reshape(result, shape);
}

void Builder::finish(const Value& value, size_t slot) {
  if (slot >= replaced_->outputs.size() || replaced_->outputs[slot].empty()) return;
  const std::string& output = replaced_->outputs[slot];
  const Value shaped = reshape(value, model_->shape(output));
  if (nodes.empty() || nodes.back().outputs[0] != shaped.name) apply("Identity", shaped);
  nodes.back().outputs[0] = output;
}

}  // namespace layerscope::speed
