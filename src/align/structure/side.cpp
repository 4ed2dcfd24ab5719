#include "align/structure/side.h"

#include <algorithm>

#include "align/structure/storage.h"

namespace layerscope::structure {

Tensor Side::real_tensor(int value) const {
  const Storage storage = storage_of(*graph_, seen_member(*graph_, value));
  const Tensor& stored = graph_->tensor(storage.tensor);
  return storage.decoding ? dequantize(stored, *storage.decoding) : stored;
}

const Sketch& Side::value_sketch(int value) const {
  if (!values_[value]) values_[value] = sketch_of(real_tensor(value));
  return *values_[value];
}

const Sketch& Side::constant_sketch(int operation) const {
  if (constants_[operation]) return *constants_[operation];
  const Operation& described = graph_->operation(operation);
  const bool has_weights = is(described.kind, trait::product);
  Sketch& sketch = constants_[operation].emplace();
  for (const std::string& name : described.node->inputs) {
    const std::function<Tensor()> constant = graph_->constant_reader(name);
    if (!constant) continue;
    const Sketch part = sketch_of(constant());
    sketch.insert(sketch.end(), part.begin(), part.end());
    if (has_weights) break;
  }
  return sketch;
}

std::vector<int> Side::input_roots(int operation) const {
  const Operation& described = graph_->operation(operation);
  std::vector<int> roots;
  for (const int input : described.inputs) roots.push_back(graph_->root_of(input));
  return roots;
}

int Side::result(int operation) const {
  const std::vector<int>& outputs = graph_->operation(operation).outputs;
  const auto found = std::ranges::find_if(outputs, [](int value) { return value != none; });
  return found == outputs.end() ? none : *found;
}

std::vector<int> Side::data_readers(int root) const {
  std::vector<int> readers = graph_->value(root).readers;
  std::erase_if(readers, [&](int reader) {
    return result(reader) == none || graph_->value(result(reader)).from_shapes != graph_->value(root).from_shapes;
  });
  return readers;
}

bool Side::is_foldable(int operation) const {
  const Operation& described = graph_->operation(operation);

  return described.inputs.size() == 1 && result(operation) != none &&
         graph_->size_of(described.inputs.front()) == graph_->size_of(result(operation)) &&
         is(described.kind, trait::adds | trait::multiplies | trait::scales_channels | trait::clamps);
}

int Side::sole_activation(int root) const {
  const std::vector<int> readers = data_readers(root);
  return readers.size() == 1 && is(graph_->operation(readers.front()).kind, trait::activation) ? readers.front() : none;
}

}  // namespace layerscope::structure
