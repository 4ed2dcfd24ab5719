#include <algorithm>

#include "backends/onnx/graph_target.h"
#include "backends/tflite/vela_estimate.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/model_file/model_file.h"
#include "formats/tflite/tflite_file.h"
#include "model/cost.h"
#include "model/operators.h"
#include "target/placement.h"

namespace layerscope {
namespace {

std::vector<Layer> layers_of_operators(const TfliteModel& model) {
  std::map<size_t, const TfliteTensor*> tensors;
  for (const TfliteTensor& tensor : model.tensors) tensors[tensor.index] = &tensor;
  std::map<size_t, std::string> makers;
  std::vector<Layer> layers;
  for (const TfliteOperator& op : model.operators) {
    Layer& layer =
        layers.emplace_back(Layer{.name = op.name, .type = op.type, .id = std::ssize(layers), .parameters = 0});
    for (const size_t input : op.inputs) {
      const TfliteTensor& read = *tensors.at(input);
      if (read.is_constant && (read.encoding || is_float(read.dtype))) *layer.parameters += element_count(read.shape);
      if (!read.is_constant && makers.contains(input) && std::ranges::count(layer.inputs, makers[input]) == 0)
        layer.inputs.push_back(makers[input]);
    }
    for (const size_t output : op.outputs) makers[output] = op.name;
    if (op.outputs.empty()) continue;
    const TfliteTensor& result = *tensors.at(op.outputs.front());
    layer.shape = result.shape;
    layer.encoding = result.encoding;
    if (result.encoding) layer.bits = bit_width(result.dtype);
  }
  return layers;
}

class TfliteTarget final : public GraphTarget {
 public:
  TfliteTarget(TfliteModel model, const TargetRequest& request)
      : GraphTarget(lower(model.network), "tflite", request), model_(std::move(model)) {
    for (const TfliteTensor& tensor : model_.tensors) {
      info_.stored_tensors.push_back(
          {tensor.name, tensor.name_in_file, tensor.index, tensor.shape, tensor.encoding, tensor.is_constant});
    }
    std::vector<std::string> misreaders;
    for (const TfliteOperator& op : model_.operators) {
      const auto is_misread = [&](const TfliteTensor& tensor) {
        return model_.network.read_back.contains(tensor.name) && std::ranges::count(op.outputs, tensor.index) > 0;
      };
      if (!model_.network.read_back.empty() && std::ranges::any_of(model_.tensors, is_misread))
        misreaders.push_back(op.name);
    }
    if (misreaders.empty()) return;
    info_.notes.gap(
        "{}: the file gives {} another scale or zero point at the output than at the input. LiteRT copies their codes "
        "unchanged, and so does this run. That is a fault of the converter.",
        info_.name, list_some(misreaders));
  }

  Deployment deployment(const DeploymentRequest& request) override {
    Deployment deployment{.layers = layers_of_operators(model_)};
    add_reference_nodes(request, deployment.layers);
    vela::add_estimate(model_, info_.path, deployment);
    // Those that only convert weights do nothing when the model runs.
    std::erase_if(deployment.layers, [&](const Layer& layer) {
      return layer.id && model_.operators[*layer.id].nodes.empty() && layer.placement != placement::cpu;
    });
    summarize_placement(deployment, request);
    return deployment;
  }

 private:
  // A tensor may have been paired after its rounding or a change of layout, but belongs to the operator that computes
  // it.
  void add_reference_nodes(const DeploymentRequest& request, std::vector<Layer>& layers) const {
    std::map<std::string, size_t> owners;
    for (size_t i = 0; i < model_.operators.size(); ++i) {
      for (const std::string& node : model_.operators[i].nodes) owners[node] = i;
    }
    std::map<std::string, std::string> partners;
    for (const auto& [theirs, region] : request.regions) partners[region.tensor] = theirs;
    std::map<std::string, const Node*> by_name;
    for (const Node& node : request.reference->nodes) by_name[node.name] = &node;
    const Topology ours(*request.reference);
    const Topology theirs(*info_.graph);
    for (const Node& last : request.reference->nodes) {
      const auto paired = std::ranges::find_if(last.outputs, [&](const auto& name) { return partners.contains(name); });
      if (paired == last.outputs.end()) continue;
      const Traits passed = trait::encodes | trait::decodes | (is(last, trait::rearranges) ? 0 : trait::rearranges);
      const Node* maker = theirs.producer(partners.at(*paired));
      while (is(maker, passed)) maker = theirs.producer(maker->input(0));
      if (maker == nullptr || !owners.contains(maker->name)) continue;
      Layer& layer = layers[owners.at(maker->name)];
      layer.tensor = *paired;
      for (const std::string& name : request.regions.at(partners.at(*paired)).nodes) {
        if (std::ranges::count(layer.nodes, name) > 0) continue;
        layer.nodes.push_back(name);
        layer.macs = layer.macs.value_or(0) + node_cost(*by_name.at(name), ours, *request.values).macs;
      }
    }
  }

  TfliteModel model_;
};

}  // namespace

Backend tflite_backend() {
  return {
      .kind = "tflite",
      .recognize =
          [](const TargetRequest& request) { return request.reference && is_tflite_model(request.location) ? 2 : 0; },
      .open =
          [](const TargetRequest& request) {
            return std::vector<std::shared_ptr<Target>>{
                std::make_shared<TfliteTarget>(load_tflite(request.location), request)};
          }};
}

}  // namespace layerscope
