#include "backends/tidl/layer_mapping.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace layerscope::tidl {
namespace {

// "Conv" is "conv", and "nn.batch_norm" is "batchnorm".
std::string plain_op(std::string_view op) { return to_lower(replace_all(op.substr(op.rfind('.') + 1), "_", "")); }

bool matches_any(std::string_view patterns, const std::string& op) {
  return std::ranges::any_of(split_words(patterns), [&](std::string_view pattern) { return glob_match(pattern, op); });
}

// Whether a layer of this type can begin with this ONNX or Relay operator.
bool type_fits(const std::string& type, const std::string& op) {
  static const std::map<std::string, std::string_view> operators = {
      {"TIDL_ConvolutionLayer", "conv conv?d"},
      {"TIDL_Deconv2DLayer", "conv*transpose"},
      {"TIDL_PoolingLayer", "*pool* reducemean mean"},
      {"TIDL_InnerProductLayer", "gemm *matmul dense"},
      {"TIDL_EltWiseLayer", "add sum mul multiply max maximum sub subtract div divide"},
      {"TIDL_BatchNormLayer", "batchnorm* *elu clip *sigmoid tanh hardswish add mul multiply"},
      {"TIDL_ConcatLayer", "concat*"},
      {"TIDL_ResizeLayer", "resize* upsampl*"},
      {"TIDL_ReshapeLayer", "reshape *flatten *squeeze expanddims"},
      {"TIDL_SliceLayer", "*slice split"}};
  const auto listed = operators.find(type);
  if (listed != operators.end()) return matches_any(listed->second, plain_op(op));
  return to_lower(type) == "tidl_" + plain_op(op) + "layer";
}

class LayerMapper {
 public:
  LayerMapper(const Net& net, const std::vector<SourceNode>& nodes) : net_(net), nodes_(nodes), taken_(nodes.size()) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      by_name_.emplace(nodes[i].name, i);
      for (const std::string& output : nodes[i].outputs) producers_[output] = i;
      for (const std::string& input : nodes[i].inputs) readers_[input].push_back(i);
    }
  }

  std::vector<LayerSource> map(const std::map<int64_t, std::string>& paired, bool by_order) {
    std::vector<LayerSource> sources;
    for (const NetLayer& layer : net_.layers) {
      const auto pair = paired.find(layer.index);
      sources.push_back({.tensor = pair != paired.end() ? pair->second : named_tensor(layer, by_order)});
      if (sources.back().tensor) ends_.insert(*sources.back().tensor);
    }
    for (size_t i = 0; i < sources.size(); ++i) {
      const NetLayer& layer = net_.layers[i];
      LayerSource& source = sources[i];
      if (layer.is_data()) continue;
      if (!source.tensor && by_order) {
        source.tensor = next_fitting_tensor(layer);
        source.guessed = source.tensor.has_value();
      }
      if (source.tensor) take_nodes(*source.tensor, sources[working_layer(i, sources)].nodes);
    }
    return sources;
  }

 private:
  std::optional<std::string> named_tensor(const NetLayer& layer, bool names_are_relays) const {
    std::string name = layer.source_tensor();
    if (names_are_relays && parse_int(name)) return std::nullopt;
    if (producers_.contains(name) || readers_.contains(name)) return name;
    const auto node = by_name_.find(name);
    return node == by_name_.end() ? std::nullopt : std::optional(nodes_[node->second].outputs[0]);
  }

  bool is_free(size_t node) const {
    return !taken_[node] && (!nodes_[node].placed || nodes_[node].subgraph == net_.id);
  }

  // A conversion often bears the name of the work done by a nameless layer before it.
  size_t working_layer(size_t place, const std::vector<LayerSource>& sources) const {
    for (size_t at = place; net_.layers[at].is_conversion() && !net_.layers[at].inputs.empty();) {
      const NetLayer* before = net_.producer(net_.layers[at].inputs[0]);
      if (before == nullptr || before->is_data() || before >= &net_.layers[at]) break;
      at = static_cast<size_t>(before - net_.layers.data());
      if (!before->is_conversion() && !sources[at].tensor) return at;
    }
    return place;
  }

  // The producer of `tensor` and its ancestors, back to the tensors at which other layers end.
  void take_nodes(const std::string& tensor, std::vector<size_t>& taken) {
    for (std::vector<std::string> pending = {tensor}; !pending.empty();) {
      const auto producer = producers_.find(pending.back());
      pending.pop_back();
      if (producer == producers_.end() || !is_free(producer->second)) continue;
      taken_[producer->second] = true;
      taken.push_back(producer->second);
      for (const std::string& input : nodes_[producer->second].inputs) {
        if (!ends_.contains(input)) pending.push_back(input);
      }
    }
    std::ranges::sort(taken);
  }

  // The first free node of the layer's kind and size, and the operators that the importer folds into such a layer.
  std::optional<std::string> next_fitting_tensor(const NetLayer& layer) const {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const SourceNode& node = nodes_[i];
      if (!is_free(i) || ends_.contains(node.outputs[0]) || !type_fits(layer.type, node.op)) continue;
      if (node.shape && layer.shape && is_fixed(*node.shape) &&
          element_count(*node.shape) != element_count(*layer.shape)) {
        continue;
      }
      const bool folds = matches_any("*Convolution* *Deconv* *InnerProduct* *EltWise* *BatchNorm*", layer.type);
      return folds ? after_folded(node.outputs[0]) : node.outputs[0];
    }
    return std::nullopt;
  }

  std::string after_folded(std::string tensor) const {
    for (size_t steps = 0; steps < nodes_.size(); ++steps) {
      const auto readers = readers_.find(tensor);
      if (readers == readers_.end() || readers->second.size() != 1 || !is_free(readers->second[0])) break;
      const SourceNode& next = nodes_[readers->second[0]];
      const bool folds = matches_any("relu clip batchnorm* biasadd add mul multiply", plain_op(next.op));
      if (!folds || next.inputs.size() != 1 || ends_.contains(next.outputs[0])) break;
      tensor = next.outputs[0];
    }
    return tensor;
  }

  const Net& net_;
  const std::vector<SourceNode>& nodes_;
  std::vector<bool> taken_;
  std::map<std::string, size_t> by_name_;
  std::map<std::string, size_t> producers_;
  std::map<std::string, std::vector<size_t>> readers_;
  std::set<std::string> ends_;
};

}  // namespace

std::vector<LayerSource> map_layers(const Net& net, const std::vector<SourceNode>& nodes,
                                    const std::map<int64_t, std::string>& paired, bool by_order) {
  return LayerMapper(net, nodes).map(paired, by_order);
}

}  // namespace layerscope::tidl
