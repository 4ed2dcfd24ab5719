#include "formats/tflite/step.h"

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "base/error.h"
#include "tensor/convert.h"

namespace layerscope::tflite {

std::string_view Step::custom_options() const {
  const auto* bytes = stored_->custom_options();
  return bytes == nullptr ? "" : std::string_view(reinterpret_cast<const char*>(bytes->data()), bytes->size());
}

Step Step::synthetic(const std::string& tensor) const {
  return {builder, *stored_, name + synthetic_mark, {}, {{.name = tensor + synthetic_mark}}, hybrid};
}

const Value& Step::operand(size_t slot) const {
  if (!has(slot)) fail("it lacks its input {}", slot);
  return inputs[slot];
}

std::vector<std::string> Step::all_inputs(Layout layout) {
  std::vector<std::string> names = {input(0, layout)};
  while (names.size() < inputs.size()) names.push_back(input(names.size(), layout));
  return names;
}

Layout Step::shared_layout() const {
  const bool any_first = std::ranges::count(inputs, Layout::channels_first, &Value::layout) > 0;
  return any_first && outputs.at(0).shape.size() == 4 ? Layout::channels_first : Layout::as_in_file;
}

int64_t Step::axis_in(Layout layout, int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("it names the axis {} of a tensor with {}", axis, rank);
  axis = (axis + rank) % rank;
  return layout == Layout::channels_first ? inverse(to_channels_first).at(axis) : axis;
}

Ints Step::fixed_ints(size_t slot) const {
  const Tensor* value = builder.find_constant(operand(slot).name);
  if (value == nullptr)
    fail("its input {} is computed, and layerscope reads this operator only with a constant there", slot);
  Ints numbers = to_int64s(*value);
  for (int64_t& number : numbers) {
    number = std::clamp<int64_t>(number, std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max());
  }
  return numbers;
}

std::string Step::int64s(size_t slot) {
  if (is_fixed(slot)) return constant(convert(*builder.find_constant(operand(slot).name), DType::i64));
  return operand(slot).dtype == DType::i64 ? input(slot) : cast(input(slot), DType::i64);
}

std::string Step::constant(const Tensor& value, const std::optional<Encoding>& encoding) {
  return builder.set_constant(builder.fresh(name + "/constant"), value, encoding);
}

std::string Step::scalar(double value, DType dtype) {
  if (dtype == DType::undefined) fail("its tensors hold no numbers");
  return constant(convert(Tensor::from({}, std::vector{value}), dtype));
}

std::vector<std::string> Step::add_with_outputs(size_t count, const std::string& op, std::vector<std::string> operands,
                                                Attributes attributes) {
  if (count == 0) fail("it has no output");
  std::vector<std::string> results;
  while (results.size() < count) results.push_back(builder.fresh(outputs.at(0).name + "/" + op));
  made_.insert(results.begin(), results.end());
  nodes.push_back(builder.fresh(nodes.empty() ? name : name + "/" + op));
  builder.add({nodes.back(), op, std::move(operands), results, std::move(attributes)});
  return results;
}

std::string Step::add(const std::string& op, std::vector<std::string> operands, Attributes attributes) {
  return add_with_outputs(1, op, std::move(operands), std::move(attributes)).front();
}

std::string Step::cast(const std::string& tensor, DType dtype) {
  return add("Cast", {tensor}, {{"to", static_cast<int64_t>(dtype)}});
}

std::optional<Encoding> Step::copied_encoding(size_t slot) const {
  if (!copied_input) return std::nullopt;
  const std::optional<Encoding>& source = operand(*copied_input).encoding;
  const std::optional<Encoding>& declared = outputs.at(slot).encoding;
  const bool comparable =
      source && declared && source->is_per_tensor() && declared->is_per_tensor() && source->dtype == declared->dtype;
  return comparable && source != declared ? source : std::nullopt;
}

double Step::before_misreading(double value) const {
  const std::optional<Encoding> made = copied_encoding(0);
  if (!made) return value;
  const Encoding& read = *outputs[0].encoding;
  return (value / read.scale[0] + static_cast<double>(read.zero_point_at(0) - made->zero_point_at(0))) * made->scale[0];
}

std::string Step::activate(const std::string& tensor, schema::Activation activation) {
  using enum schema::Activation;
  const auto bound = [&](double value) { return scalar(before_misreading(value), outputs.at(0).dtype); };
  switch (activation) {
    case NONE:
      return tensor;
    case RELU:
      return before_misreading(0) == 0 && is_float(outputs.at(0).dtype) ? add("Relu", {tensor})
                                                                        : add("Clip", {tensor, bound(0)});
    case RELU_N1_TO_1:
      return add("Clip", {tensor, bound(-1), bound(1)});
    case RELU6:
      return add("Clip", {tensor, bound(0), bound(6)});
    default:
      fail("its fused activation is number {}, expected none, RELU, RELU6 or RELU_N1_TO_1",
           static_cast<int>(activation));
  }
}

void Step::finish(const std::string& tensor, Layout layout, size_t slot) {
  Network& network = builder.network;
  Value& output = outputs.at(slot);
  output.layout = layout;
  if (layout == Layout::channels_first && output.shape.empty()) output.shape.assign(4, -1);  // Old files leave it out.
  if (layout == Layout::channels_first && output.shape.size() != 4)
    fail("its output has the shape {}, expected four axes", to_string(output.shape));
  // The user gets an output in the file's layout, and under its name.
  const std::string final_name = output.name;
  const bool moves_back = layout == Layout::channels_first && network.graph.is_output(final_name);
  if (moves_back) output.name = builder.fresh(final_name + "/nchw");

  const std::string made = made_.erase(tensor) > 0 ? tensor : add("Identity", {tensor});
  for (auto node = network.graph.nodes.rbegin();; ++node) {
    if (const auto found = std::ranges::find(node->outputs, made); found != node->outputs.end()) {
      *found = output.name;
      break;
    }
  }
  if (output.encoding) {
    if (output.encoding->scale.size() > 1) fail("its output has a scale for each channel, which LiteRT does not run");
    network.tensors[output.name] = copied_encoding(slot).value_or(*output.encoding);
  }
  if (copied_encoding(slot)) network.read_back[output.name] = *output.encoding;
  if (!moves_back) return;
  nodes.push_back(builder.fresh(name + "/Transpose"));
  builder.add({nodes.back(), "Transpose", {output.name}, {final_name}, {{"perm", inverse(to_channels_first)}}});
  if (output.encoding) network.tensors[final_name] = *output.encoding;
}

}  // namespace layerscope::tflite
