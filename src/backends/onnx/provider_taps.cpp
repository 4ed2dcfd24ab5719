#include "backends/onnx/provider_taps.h"

#include <algorithm>

#include "model/topology.h"

namespace layerscope {
namespace {

// True if only a QuantizeLinear reads the tensor, perhaps after an activation that the rounding absorbs.
bool is_about_to_be_quantized(const Topology& topology, const std::string& tensor) {
  const Node* reader = topology.sole_consumer(tensor);
  if (reader != nullptr && (reader->op == "Relu" || reader->op == "Clip")) {
    reader = topology.sole_consumer(reader->outputs.front());
  }
  return reader != nullptr && reader->op == "QuantizeLinear";
}

bool can_be_tapped(const Graph& model, const Topology& topology, const std::string& tensor) {
  const Node* producer = topology.producer(tensor);
  if (producer == nullptr || topology.is_constant(tensor)) return false;
  if (model.is_output(tensor)) return true;
  return producer->op != "DequantizeLinear" && !is_about_to_be_quantized(topology, tensor);
}

// The nearest tensors, at or before those wanted, that the provider can give.
std::vector<std::string> taps_for(const Graph& model, const Graph& exact, std::vector<std::string> wanted) {
  const Topology in_model(model);
  const Topology in_exact(exact);
  std::vector<std::string> taps;
  NameSet seen;
  while (!wanted.empty()) {
    const std::string tensor = std::move(wanted.back());
    wanted.pop_back();
    if (!seen.insert(tensor).second) continue;
    if (can_be_tapped(model, in_model, tensor)) {
      taps.push_back(tensor);
    } else if (const Node* producer = in_exact.producer(tensor)) {
      std::ranges::move(tensors_read(*producer), std::back_inserter(wanted));
    }
  }
  return taps;
}

}  // namespace

ProviderTaps::ProviderTaps(const Graph& model, const Graph& exact, const std::vector<std::string>& tensors,
                           const Provider& provider) {
  const std::vector<std::string> taps = taps_for(model, exact, tensors);
  std::vector<ValueInfo> given;
  if (!taps.empty()) {
    const Session& session = on_provider_.emplace(model, taps, SessionOptions{.provider = provider});
    for (const auto& [name, dtype] : session.tap_types()) given.push_back({.name = name, .dtype = dtype});
  }
  std::vector<std::string> derived = tensors;
  const NameSet tapped(taps.begin(), taps.end());
  std::erase_if(derived, [&](const std::string& name) { return tapped.contains(name); });
  if (!derived.empty()) on_cpu_.emplace(extract(exact, given, derived), derived);
}

TensorMap ProviderTaps::run(const TensorMap& inputs, const std::string& sample) const {
  TensorMap values = on_provider_ ? on_provider_->run(inputs, sample) : TensorMap{};
  if (!on_cpu_) return values;
  TensorMap known = values;
  known.insert(inputs.begin(), inputs.end());
  values.merge(on_cpu_->run(known, sample));
  return values;
}

}  // namespace layerscope
