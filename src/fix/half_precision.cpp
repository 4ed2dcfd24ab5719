#include "fix/half_precision.h"

#include <algorithm>
#include <cmath>

#include "model/edits.h"
#include "runtime/exact.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

class Narrower {
 public:
  explicit Narrower(const Graph& graph) : source_(graph), topology_(graph), graph_(graph), names_(graph) {}

  Graph narrow() && {
    for (const Node& node : source_.nodes) {
      const bool had_half_operand =
          std::ranges::any_of(node.inputs, [&](const auto& input) { return is_widened(input); });
      if (!had_half_operand || is(node, trait::casts | trait::passes)) continue;
      const bool gave_half = is(node, trait::encodes) || std::ranges::all_of(node.outputs, [&](const auto& output) {
                               return !is_synthetic(output) || narrowing_of(output) != nullptr;
                             });
      if (gave_half && can_narrow_inputs(node)) narrow(node);
    }
    if (narrowed_ == 0) return source_;
    std::erase_if(graph_.nodes, [&](const Node& node) { return dropped_.contains(node.name); });
    prune_keeping_inputs(graph_);
    return std::move(graph_);
  }

 private:
  Node& copy_of(const Node& node) { return graph_.nodes[topology_.position(node)]; }

  bool is_widened(const std::string& tensor) const {
    const Node* maker = topology_.producer(tensor);
    return maker != nullptr && is_synthetic(maker->name) && casts_to(*maker, DType::f32);
  }

  const Node* narrowing_of(const std::string& tensor) const {
    const Node* reader = topology_.sole_consumer(tensor);
    return reader != nullptr && is_synthetic(reader->name) && casts_to(*reader, DType::f16) ? reader : nullptr;
  }

  // A float32 input that a repair put there. Others, such as Resize's scales, are float32 in any model.
  bool is_new_constant(const Node& node, size_t slot) const {
    const Tensor* constant = source_.find_constant(node.input(slot));
    return constant != nullptr && constant->dtype() == DType::f32 && !is(node, trait::resamples);
  }

  const Node* weight_decoder(const std::string& tensor) const {
    const Node* maker = topology_.producer(tensor);
    const Tensor* scale = is(maker, trait::decodes) ? source_.find_constant(maker->input(1)) : nullptr;
    return scale != nullptr && scale->dtype() == DType::f32 && topology_.is_constant(tensor) ? maker : nullptr;
  }

  // Where a repair left a tensor unrounded, its reader stays in float32.
  bool can_narrow_inputs(const Node& node) const {
    const auto fits = [](const Tensor& values) {
      return std::ranges::all_of(values.values<float>(),
                                 [](float v) { return std::abs(v) <= value_range(DType::f16).second; });
    };
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const std::string& input = node.inputs[slot];
      if (is_new_constant(node, slot) && !fits(source_.constants.at(input))) return false;
      const Node* maker = topology_.producer(input);
      const bool is_left_wide = maker != nullptr && !is_widened(input) && !topology_.is_constant(input) &&
                                (is_synthetic(input) || is(maker, trait::passes | trait::clamps | trait::multiplies));
      if (is_left_wide) return false;
    }
    return true;
  }

  void narrow_constant(Node& node, size_t slot) {
    const std::string name = node.input(slot);
    set_input(graph_, names_, node, slot, name_in_file(name) + "_half", convert(graph_.constants.at(name), DType::f16));
  }

  void narrow(const Node& node) {
    Node& copy = copy_of(node);
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (is_widened(node.inputs[slot])) copy.inputs[slot] = topology_.producer(node.inputs[slot])->input(0);
      if (is_new_constant(node, slot)) narrow_constant(copy, slot);
      if (const Node* decoder = weight_decoder(node.inputs[slot])) narrow_constant(copy_of(*decoder), 1);
    }
    for (std::string& output : copy.outputs) {
      const Node* cast = is_synthetic(output) && !is(node, trait::encodes) ? narrowing_of(output) : nullptr;
      if (cast == nullptr) continue;
      output = cast->outputs[0];
      dropped_.insert(cast->name);
    }
    ++narrowed_;
  }

  const Graph& source_;
  Topology topology_;
  Graph graph_;
  NameMaker names_;
  NameSet dropped_;
  size_t narrowed_ = 0;
};

}  // namespace

Graph with_half_nodes(const Graph& graph) {
  // Without codes, the float16 roundings are themselves what `fix` edits.
  return quantizes_float16(graph) ? Narrower(graph).narrow() : graph;
}

}  // namespace layerscope
