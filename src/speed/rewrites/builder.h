#pragma once

#include <optional>

#include "model/view.h"

namespace layerscope::speed {

using Ints = std::vector<int64_t>;
using Attributes = std::map<std::string, Attribute>;

// A tensor of the model or of a replacement.
struct Value {
  std::string name;
  Shape shape;
};

// Collects the nodes that replace one.
class Builder {
 public:
  Builder(const ModelView& model, const Node& replaced, NameMaker& names)
      : model_(&model), replaced_(&replaced), names_(&names) {}

  const ModelView& model() const { return *model_; }
  Value value(const std::string& name) const { return {name, model_->shape(name)}; }
  Value input(size_t slot) const { return value(replaced_->input(slot)); }
  // The replaced node's input, if that is a float32 constant.
  const Tensor* weights(size_t slot) const;

  std::string constant(const Tensor& tensor);
  std::string ints(const Ints& values) { return constant(Tensor::from({std::ssize(values)}, values)); }
  std::string number(float value) { return constant(Tensor::from({}, std::vector{value})); }
  Value add(const std::string& op, std::vector<std::string> inputs, Shape shape, Attributes attributes = {});
  // For operators that keep the shape of their first input.
  Value apply(const std::string& op, const Value& first, const std::string& second = "");

  // Each of these adds no node where it would change nothing.
  Value reshape(const Value& value, const Shape& shape);
  Value slice(const Value& value, int64_t axis, int64_t start, int64_t count);
  // No step has more than four axes.
  Value transpose(const Value& value, const Permutation& order);

  // Makes `value` one of the replaced node's outputs.
  void finish(const Value& value, size_t slot = 0);

  std::vector<Node> nodes;
  TensorMap constants;

 private:
  const ModelView* model_;
  const Node* replaced_;
  NameMaker* names_;
};

// Writes an equal form of the node, and says in a few words what it is. Empty if the node has none of this kind.
using Rule = std::optional<std::string> (*)(const Node& node, Builder& build);

std::vector<Rule> product_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> layout_rules();

}  // namespace layerscope::speed
