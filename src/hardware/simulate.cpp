#include "hardware/simulate.h"

#include <algorithm>
#include <set>

#include "hardware/roofline.h"
#include "model/cost.h"

namespace layerscope {
namespace {

class Simulator {
 public:
  Simulator(const Partition& parts, const ModelView& model, const DeviceProfile& profile)
      : parts_(parts), model_(model), profile_(profile) {
    for (const ValueInfo& output : model.graph().outputs) crossing_.insert(output.name);
    for (const PlacedLayer& layer : parts.layers) {
      for (const std::string& input : layer.inputs) {
        if (comes_from_outside(input, layer)) crossing_.insert(input);
      }
    }
  }

  Layer describe(const PlacedLayer& placed) const {
    Layer layer{.name = placed.nodes.front()->name, .macs = 0, .parameters = 0};
    for (const Node* node : placed.nodes) {
      const NodeCost cost = node_cost(*node, model_.topology(), model_.values());
      layer.macs = layer.macs.value_or(0) + cost.macs;
      layer.parameters = layer.parameters.value_or(0) + cost.parameters;
      if (cost.geometry) layer.geometry = cost.geometry;
      layer.nodes.push_back(node->name);
      layer.type += (layer.type.empty() ? "" : "+") + node->op;
    }
    for (const std::string& input : placed.inputs) {
      if (const PlacedLayer* source = producer(input)) layer.inputs.push_back(source->nodes.front()->name);
    }
    if (!placed.outputs.empty()) {
      layer.tensor = placed.outputs.front();
      layer.shape = model_.shape(placed.outputs.front());
    }
    layer.placement = placed.refusal ? placement::cpu : placement::accelerator;
    layer.subgraph = placed.subgraph;
    if (placed.refusal) {
      layer.reason = placed.refusal->reason;
      layer.fallback = placed.refusal->kind;
    }
    layer.bits = bit_width(placed.precision);
    layer.times = {roofline(profile_, work_of(placed, layer))};
    return layer;
  }

  std::vector<Subgraph> subgraphs(const std::vector<Layer>& layers) const {
    std::map<int64_t, Subgraph> by_id;
    std::set<std::pair<int64_t, std::string>> counted_inputs;
    const auto add = [](std::optional<int64_t>& sum, int64_t part) { sum = sum.value_or(0) + part; };
    for (size_t i = 0; i < layers.size(); ++i) {
      const PlacedLayer& placed = parts_.layers[i];
      if (!placed.subgraph) continue;
      const int64_t id = *placed.subgraph;
      const Subgraph fresh{id, "subgraph_" + std::to_string(id), layers[i].bits, 0, 0, 0, 0};
      Subgraph& subgraph = by_id.try_emplace(id, fresh).first->second;
      subgraph.bits = std::min(subgraph.bits, layers[i].bits);
      ++subgraph.layers;
      add(subgraph.macs, layers[i].macs.value_or(0));
      for (const std::string& input : placed.inputs) {
        if (comes_from_outside(input, placed) && counted_inputs.emplace(id, input).second) {
          add(subgraph.input_bytes, bytes(input, placed));
        }
      }
      for (const std::string& output : placed.outputs) {
        if (crossing_.contains(output)) add(subgraph.output_bytes, bytes(output, placed));
      }
    }
    std::vector<Subgraph> all;
    all.reserve(by_id.size());
    for (const auto& [id, subgraph] : by_id) all.push_back(subgraph);
    return all;
  }

 private:
  const PlacedLayer* producer(const std::string& tensor) const {
    const auto found = parts_.producers.find(tensor);
    return found == parts_.producers.end() ? nullptr : &parts_.layers[found->second];
  }

  bool comes_from_outside(const std::string& tensor, const PlacedLayer& reader) const {
    const PlacedLayer* source = producer(tensor);
    return source == nullptr || source->subgraph != reader.subgraph;
  }

  // As `layer` sees the tensor.
  int64_t bytes(const std::string& tensor, const PlacedLayer& layer) const {
    const auto held = parts_.tensors.find(tensor);
    const bool rounded = held != parts_.tensors.end() && layer.precision != Precision::float32;
    const auto width = rounded ? bit_width(held->second) / 8 : static_cast<int>(element_size(model_.dtype(tensor)));
    return model_.elements(tensor) * width;
  }

  // Small weights that several layers share, as the steps of an unrolled LSTM do, are fetched once.
  bool reuses_weights(const Node& node, const Work& work) const {
    const std::vector<const Node*>& readers = model_.topology().consumers(node.input(1));
    return is(node, trait::product) && !work.on_cpu && !readers.empty() && readers.front() != &node &&
           work.weight_bytes <= profile_.memory.front().size_kb.value_or(0) * 1024;
  }

  Work work_of(const PlacedLayer& placed, const Layer& layer) const {
    Work work{.precision = placed.precision, .on_cpu = placed.refusal.has_value()};
    if (is(placed.nodes.front()->op, trait::view)) return work;
    work.macs = static_cast<double>(layer.macs.value_or(0));
    work.weight_bytes = static_cast<double>(layer.parameters.value_or(0)) * bit_width(placed.precision) / 8;
    work.geometry = layer.geometry;
    if (reuses_weights(*placed.nodes.front(), work)) work.weight_bytes = 0;
    for (const std::string& input : placed.inputs) {
      work.input_bytes += static_cast<double>(bytes(input, placed));
      work.input_is_external |= comes_from_outside(input, placed);
    }
    for (const std::string& output : placed.outputs) {
      work.output_bytes += static_cast<double>(bytes(output, placed));
      work.output_is_external |= crossing_.contains(output);
    }
    return leave_out_unread(work, placed.nodes.front()->op);
  }

  const Partition& parts_;
  const ModelView& model_;
  const DeviceProfile& profile_;
  NameSet crossing_;  // Tensors that are read outside the subgraph that makes them.
};

}  // namespace

Deployment simulate(const Partition& parts, const ModelView& model, const DeviceProfile& profile) {
  const Simulator simulator(parts, model, profile);
  Deployment deployment{.device = profile.name, .generic_device = profile.name == default_profile};
  Acceleration acceleration;
  double macs = 0;
  double accelerated_macs = 0;
  double float_macs = 0;
  for (const PlacedLayer& placed : parts.layers) {
    const Layer& layer = deployment.layers.emplace_back(simulator.describe(placed));
    const auto layer_macs = static_cast<double>(layer.macs.value_or(0));
    macs += layer_macs;
    acceleration.nodes += std::ssize(placed.nodes);
    if (placed.precision == Precision::float32) float_macs += layer_macs;
    if (placed.refusal) continue;
    accelerated_macs += layer_macs;
    acceleration.accelerated_nodes += std::ssize(placed.nodes);
  }
  if (macs > 0) {
    acceleration.mac_share = accelerated_macs / macs;
    deployment.float_mac_share = float_macs / macs;
  }
  deployment.acceleration = acceleration;
  deployment.subgraphs = simulator.subgraphs(deployment.layers);
  if (const auto total = total_time(deployment.layers, time_source::roofline)) deployment.totals.push_back(*total);
  return deployment;
}

}  // namespace layerscope
